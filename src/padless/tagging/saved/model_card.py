"""The model card: a saved model's README.md, with its tags, training data, sources and scores."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from torch import nn

from padless.system import atomic
from padless.system.notices import log
from padless.system.plural import counted
from padless.system.tables import printable
from padless.tagging.corpus.gazetteers import gazetteer_labels
from padless.tagging.corpus.schemes import TagSet
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.options import CUSTOM_TOKENIZER
from padless.tagging.saved.folder import ModelSpec
from padless.tagging.saved.score_names import RATES, parse_score_name, shown_scores

# padless overwrites a README.md only if it contains this line. Saved models have this exact text.
GENERATED_MARKER = (
    "<!-- Written by padless, and again with each save. Remove this line to keep your edits. -->"
)


@dataclass
class ModelCard:
    """The facts for a model card that the model spec lacks. Checkpoints store these fields."""

    data: dict[str, str] = field(default_factory=dict)  # A description of each split, by its name.
    scores: dict[str, float] = field(default_factory=dict)
    # The sum of the parameters' norms when `scores` were measured. It shows if they have changed.
    weights: float = 0.0
    credit: str | None = None  # The attribution of a named corpus, such as `data=ud_ewt`.
    parent: str | None = None  # The name of the model that this one was fine-tuned from.

    def add_scores(self, scores: Mapping[str, float], network: nn.Module) -> None:
        """Record `scores`, and drop the earlier ones if the network's weights have changed."""
        norm_sum = sum(float(w.detach().cpu().double().norm()) for w in network.parameters())
        is_unchanged = math.isclose(norm_sum, self.weights, rel_tol=1e-12)
        earlier_scores = self.scores if is_unchanged else {}
        self.scores = {**earlier_scores, **scores}
        self.weights = norm_sum

    def write(self, folder: Path, spec: ModelSpec) -> None:
        """Write the card as README.md in `folder`, unless that would overwrite the user's own."""
        path = folder.expanduser() / "README.md"
        if path.exists() and GENERATED_MARKER.encode() not in path.read_bytes():
            log.warning(
                "%s lacks the line that marks it as written by padless, so it is kept, and the "
                "model gets no new card. To get one, delete that file and save again",
                path,
            )
        else:
            atomic.write_text(path, self.text(spec))

    def text(self, spec: ModelSpec) -> str:
        """Return the card as Markdown."""
        vocabulary = spec.vocabulary
        encoder = _code_span(spec.config["encoder"]["_target_"].rpartition(".")[2])
        head = _code_span(spec.config["head"]["_target_"].rpartition(".")[2])
        introduction = f"\nA padless model, with the encoder {encoder} and the output head {head}."
        column_names = list(vocabulary.columns) or [str(spec.reading.get("tag_column") or "")]
        data = [f"- {split}: {_escape_markdown(about)}" for split, about in self.data.items()]
        credit = [f"\n{_escape_markdown(self.credit)}"] if self.credit else []
        sections = {
            "# A sequence tagger": [GENERATED_MARKER, introduction],
            "## Use": _usage_lines(spec),
            "## Tags": list(map(_tag_line, column_names, vocabulary.tagsets)),
            "## Data": (data or ["Not recorded."]) + credit,
            "## Sources": list(self._source_lines(vocabulary))
            or ["Nothing is pretrained: the model has no transformer, vectors or gazetteers."],
            "## Scores": self._score_table(),
        }
        return "\n".join("\n".join([title, "", *lines, ""]) for title, lines in sections.items())

    def _source_lines(self, vocabulary: Vocabulary) -> Iterator[str]:
        """Yield a line for each outside source: parent model, transformer, vectors, gazetteers."""
        if self.parent:
            yield f"- Fine-tuned from the model {_code_span(self.parent)}."
        if transformer := vocabulary.transformer:
            revision = transformer.revision
            commit = f" at commit {_code_span(revision)}" if revision else ""
            if not transformer.is_frozen:
                state = "fine-tuned"
            elif transformer.was_tuned:
                state = "fine-tuned earlier, then frozen"
            else:
                state = "frozen"
            yield f"- The transformer {_code_span(transformer.source)}{commit}, {state}."
        for vectors in vocabulary.vectors:
            source = "a source that wasn't recorded"
            if vectors.source:
                source = _code_span(vectors.source)
            entries = counted(len(vectors.values), vectors.kind.removesuffix("s"))  # "9 subwords"
            yield f"- Pretrained vectors of {entries}, from {source}."
        for label in sorted(gazetteer_labels(vocabulary.features)):
            yield f"- The gazetteer (list of names) {_code_span(label)}."
        if vocabulary.transformer or vocabulary.vectors or vocabulary.gazetteers:
            yield "\nThe model holds a copy of each source, so their licences apply to it too."

    def _score_table(self) -> list[str]:
        """Return the lines of a Markdown table with a row per score and a column per split."""
        rows: dict[str, dict[str, str]] = {}
        for key in shown_scores(self.scores):
            split, column, name = parse_score_name(key)
            formatted = format(self.scores[key], ".2%" if name in RATES else ".4g")
            rows.setdefault(f"{column} {name}".strip(), {})[split] = formatted
        if not rows:
            return ["None for these weights: no validation or test scores were recorded."]
        splits = [split for split in ("val", "test") if any(split in row for row in rows.values())]
        body = [
            [_escape_markdown(name), *(row.get(split, "-") for split in splits)]
            for name, row in rows.items()
        ]
        table = [["", *splits], ["---"] * (len(splits) + 1), *body]
        return [f"| {' | '.join(row)} |" for row in table]


def _usage_lines(spec: ModelSpec) -> list[str]:
    """Return a Python example that loads and runs this model, with notes on what it needs."""
    vocabulary = spec.vocabulary
    trust_argument = ", trust_code=True" if spec.needs_trust else ""
    sentence: object = ["Time", "flies"]
    if vocabulary.feature_columns:
        # Give both tokens each feature column's first known value.
        features = {
            name: [values[0] if values else "_"] * 2
            for name, values in vocabulary.feature_columns.items()
        }
        sentence = {"tokens": sentence, **features}
    attribute = "columns" if vocabulary.columns else "tags"
    calls = [f"print(tagger.tag([{sentence!r}])[0].{attribute})"]
    entity_columns = [name for name, tags in vocabulary.columns.items() if tags.has_entities]
    has_own_tokenizer = spec.splitting.get("tokenizer") == CUSTOM_TOKENIZER
    takes_raw_text = not (vocabulary.feature_columns or has_own_tokenizer)
    if takes_raw_text and (vocabulary.tags.has_entities or entity_columns):
        column = f".columns[{entity_columns[0]!r}]" if entity_columns else ""
        text = "Ada Lovelace lived in London."
        if vocabulary.is_of_characters:  # The language is unknown, so use its commonest characters.
            text = "".join(word for word, _ in Counter(vocabulary.words).most_common(10))
        calls = [
            f"for sentence in tagger.tag_text({text!r}):",
            f"    for entity in sentence{column}.entities:",
            "        print(entity.text, entity.type, entity.start_char, entity.end_char)",
        ]
    lines = [
        "```python",
        "import padless",
        f'tagger = padless.load("."{trust_argument})  # this folder, or its zip or URL',
        *calls,
        "```",
    ]
    extra = None
    if vocabulary.transformer:
        extra = "transformers"
    elif any(vectors.kind == "subwords" for vectors in vocabulary.vectors):
        extra = "huggingface"
    if extra:
        lines.append(
            f"\nThis model needs padless's `{extra}` extra. "
            f'In the padless repository, run `pip install ".[{extra}]"`.'
        )
    if vocabulary.feature_columns:
        names = _code_list(vocabulary.feature_columns)
        lines.append(f"\nEach token needs a value for each input feature column: {names}.")
    return lines


def _tag_line(column_name: str, tags: TagSet) -> str:
    """Return the list item for one tag column: its name, if it has one, its scheme and its tags."""
    start = f"- {_code_span(column_name)}, " if column_name else "- "
    scheme = f" for entities, in the scheme {tags.scheme}" if tags.has_entities else ""
    return f"{start}{counted(len(tags), 'tag')}{scheme}: {_code_list(tags.names)}"


def _code_list(names: Iterable[str]) -> str:
    return ", ".join(map(_code_span, names))


def _code_span(text: str) -> str:
    """Return `text` as Markdown inline code, which shows any characters literally."""
    # The fence must be longer than the longest run of backticks in the text.
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {printable(text)} {fence}" if "`" in text else f"`{printable(text)}`"


def _escape_markdown(text: str) -> str:
    return re.sub(r"([][\\`*_<>|#&~!])", r"\\\1", printable(text))
