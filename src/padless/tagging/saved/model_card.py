"""A saved model's README.md: what it tags, what it was made from, and how well it does."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from torch import nn

from padless.system import atomic
from padless.system.notices import log
from padless.system.tables import printable
from padless.tagging.corpus.gazetteers import gazetteer_labels
from padless.tagging.corpus.schemes import TagSet
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.saved.folder import ModelSpec
from padless.tagging.saved.score_names import RATES, parse_score_name, shown_scores

MARK = "<!-- Written by padless, and again with each save. Remove this line to keep your edits. -->"


@dataclass
class ModelCard:
    """What a card says that the model itself doesn't know."""

    data: dict[str, str] = field(default_factory=dict)  # about each split
    scores: dict[str, float] = field(default_factory=dict)
    weights: float = 0.0  # the size of the weights that have these scores
    credit: str | None = None  # of a named corpus
    parent: str | None = None  # the model that this one was fine-tuned from

    def add_scores(self, scores: Mapping[str, float], network: nn.Module) -> None:
        """Those that it has are dropped, if the weights have changed since."""
        weights = sum(float(w.detach().cpu().double().norm()) for w in network.parameters())
        kept = self.scores if math.isclose(weights, self.weights, rel_tol=1e-12) else {}
        self.scores, self.weights = {**kept, **scores}, weights

    def write(self, folder: Path, blueprint: ModelSpec) -> None:
        path = folder.expanduser() / "README.md"
        if path.exists() and MARK.encode() not in path.read_bytes():
            log.warning("%s is not padless's own, so the model gets no new card", path)
        else:
            atomic.write_text(path, self.text(blueprint))

    def text(self, blueprint: ModelSpec) -> str:
        vocabulary = blueprint.vocabulary
        targets = (blueprint.config[part]["_target_"] for part in ("encoder", "head"))
        encoder, head = (_code(target.rpartition(".")[2]) for target in targets)
        names = [*vocabulary.columns] or [str(blueprint.reading.get("tag_column") or "")]
        data = [f"- {split}: {_text(about)}" for split, about in self.data.items()]
        credit = [f"\n{_text(self.credit)}"] if self.credit else []
        sections = {
            "# A sequence tagger": [MARK, f"\nA padless model, with {encoder} and {head}."],
            "## Use": _use(blueprint),
            "## Tags": list(map(_tags, names, vocabulary.tagsets)),
            "## Data": (data or ["Not recorded."]) + credit,
            "## Sources": list(self._sources(vocabulary)) or ["Nothing is pretrained."],
            "## Scores": self._scores(),
        }
        return "\n".join("\n".join([title, "", *lines, ""]) for title, lines in sections.items())

    def _sources(self, vocabulary: Vocabulary) -> Iterator[str]:
        if self.parent:
            yield f"- Fine-tuned from the model {_code(self.parent)}."
        if transformer := vocabulary.transformer:
            commit = f" at commit {_code(transformer.revision)}" if transformer.revision else ""
            frozen = "fine-tuned earlier, then frozen" if transformer.was_tuned else "frozen"
            state = frozen if transformer.is_frozen else "fine-tuned"
            yield f"- The transformer {_code(transformer.source)}{commit}, {state}."
        for table in vocabulary.vectors:
            source = _code(table.source) if table.source else "a source that wasn't recorded"
            yield f"- Vectors of {len(table.table):,} {table.kind}, from {source}."
        for label in sorted(gazetteer_labels(vocabulary.features)):
            yield f"- The gazetteer {_code(label)}."
        if vocabulary.transformer or vocabulary.vectors or vocabulary.gazetteers:
            yield "\nThe model holds a copy of each, so their licences apply to it too."

    def _scores(self) -> list[str]:
        rows: dict[str, dict[str, str]] = {}
        for key in shown_scores(self.scores):
            split, column, name = parse_score_name(key)
            shown = format(self.scores[key], ".2%" if name in RATES else ".4g")
            rows.setdefault(f"{column} {name}".strip(), {})[split] = shown
        splits = [split for split in ("val", "test") if any(split in row for row in rows.values())]
        cells = [[_text(name), *(row.get(s, "-") for s in splits)] for name, row in rows.items()]
        table = [["", *splits], ["---"] * (len(splits) + 1), *cells]
        return [f"| {' | '.join(row)} |" for row in table] if rows else ["None for these weights."]


def _use(blueprint: ModelSpec) -> list[str]:
    vocabulary, is_foreign = blueprint.vocabulary, blueprint.needs_trust
    sentence: object = ["Time", "flies"]
    if vocabulary.feature_columns:
        values = {
            name: (known or ["_"])[:1] * 2 for name, known in vocabulary.feature_columns.items()
        }
        sentence = {"tokens": sentence, **values}
    needs_pieces = any(table.kind == "subwords" for table in vocabulary.vectors)
    extra = "transformers" if vocabulary.transformer else "huggingface" * needs_pieces
    lines = [
        "import padless",
        f'tagger = padless.load("."{", trust_code=True" * is_foreign})  # this folder',
        f"print(tagger.tag([{sentence!r}])[0].{'columns' if vocabulary.columns else 'tags'})",
    ]
    notes = [f"\nIt needs padless's `{extra}` extra."] * bool(extra)
    if vocabulary.feature_columns:
        notes.append(f"\nEach token needs a value of {_listed(vocabulary.feature_columns)}.")
    return ["```python", *lines, "```", *notes]


def _tags(name: str, tags: TagSet) -> str:
    start = f"- {_code(name)}, " if name else "- "
    scheme = f" for entities, in the scheme {tags.scheme}" * tags.has_entities
    return f"{start}{len(tags):,} tags{scheme}: {_listed(tags.names)}"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(_code, names))


def _code(text: str) -> str:
    """Between more backticks than it has in a row, Markdown leaves any text as it is."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {printable(text)} {fence}" if "`" in text else f"`{printable(text)}`"


def _text(text: str) -> str:
    return re.sub(r"([][\\`*_<>|#&~!])", r"\\\1", printable(text))
