"""Score a model on a tagged file, or score any system's output against gold tags.

usage: padless evaluate model=RUN input=FILE [output=scores.json]
       padless evaluate gold=FILE predicted=FILE [output=scores.json]

  model                  a run folder, its model/, or a checkpoint
  device, trust_code     as for predict
  input, gold            a file, a folder, a pattern or a list; tags_file= if the tags are apart
  predicted              aligned with gold by position; it may hold tags alone. If both are
                         text with spans, the texts must be the same, and characters are compared
  predicted_tag_column   where the predicted tags are, if not where the gold ones are
  scheme                 the gold file's scheme, if it is detected wrongly
  output                 a JSON file for all the scores

Examples:
  padless evaluate model=RUN input=test.conllu output=scores.json
  padless evaluate gold=test.conll predicted=other_system.conll
  padless evaluate gold=both.txt predicted=both.txt tag_column=-2 predicted_tag_column=-1
"""

import json
from itertools import islice
from typing import Any

from padless.errors import ConfigError, DataError
from padless.system import atomic
from padless.system.tables import printable, table
from padless.tagging.commands.arguments import READER_HELP, READER_KEYS, FileArguments
from padless.tagging.commands.open_model import open_tagger
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.schemes import SCHEMES, detect_scheme
from padless.tagging.formats import FileSource, Sentence
from padless.tagging.formats.decoding import TextFile
from padless.tagging.formats.files import (
    count_notices,
    files_of,
    log_notices,
    notices,
    refuse_unused_splitting_options,
)
from padless.tagging.formats.guess.saved_options import (
    Options,
    open_sources,
    open_with_saved_options,
)
from padless.tagging.scoring.alignment import (
    Pair,
    align_by_characters,
    align_by_position,
    read_tags_only_file,
)

MODEL_KEYS = {"model", "input", "device", "trust_code"}
OUTPUT_KEYS = {"gold", "predicted", "predicted_tag_column", "scheme"}


def main(command_line: list[str]) -> None:
    keys = [*MODEL_KEYS, *OUTPUT_KEYS, "output", "tags_file", *READER_KEYS]
    arguments = FileArguments(command_line, keys, __doc__ + READER_HELP)
    if MODEL_KEYS & {*arguments} and OUTPUT_KEYS & {*arguments}:
        raise ConfigError("give either model= and input=, or gold= and predicted=")
    output = arguments.output("input", "gold", "predicted", "tags_file")
    scores = (_of_output if OUTPUT_KEYS & {*arguments} else _of_model)(arguments)
    if output is not None:
        atomic.write_text(output, json.dumps(scores, indent=2) + "\n")
    named = {f"Column {printable(name)}\n": own for name, own in scores.get("columns", {}).items()}
    print("\n\n".join(title + _described(own) for title, own in (named or {"": scores}).items()))


def _of_model(arguments: FileArguments) -> dict[str, Any]:
    paths, tagger = arguments.paths("input"), open_tagger(arguments)
    from padless.tagging.scoring.evaluation import evaluate

    tags = arguments.paths("tags_file") if "tags_file" in arguments else None
    return evaluate(tagger, paths, tags_file=tags, **arguments.reader_options())


def _of_output(arguments: FileArguments) -> dict[str, Any]:
    scheme = arguments.get("scheme")
    if scheme not in (None, *SCHEMES):
        raise ConfigError(f"scheme must be one of {', '.join(SCHEMES)}, not {scheme!r}")
    if "feature_columns" in arguments:
        raise ConfigError("feature_columns are a model's inputs, so they need model=")
    gold = open_sources(arguments.files("gold"), arguments.reader_options())
    refuse_unused_splitting_options(arguments, gold[0].has_documents)
    corpus, output = map(Corpus.from_sentences, _aligned(gold, arguments))
    if not len(corpus):
        raise DataError(gold[0].path, None, "there are no sentences")
    if len(output.columns) != len(corpus.columns):
        counts = (len(side.columns) or 1 for side in (corpus, output))
        raise ConfigError(
            "the gold file is read with {} tag columns, and the predicted one with {}. "
            "Name as many in predicted_tag_column=".format(*counts)
        )
    if scheme and corpus.columns:
        raise ConfigError("scheme is for one tag column, so score that column by itself")
    from padless.tagging.scoring.evaluation import Evaluation, scores_of

    scheme, columns = scheme or ("bio" if gold[0].has_documents else None), {}
    names = zip(corpus.columns, output.columns, strict=True)
    pairs = {name: (corpus.tagged_by(name), output.tagged_by(other)) for name, other in names}
    for name, (wanted, found) in (pairs or {"": (corpus, output)}).items():
        tagset = detect_scheme(wanted.tag_names, wanted.tags, wanted.offsets, scheme)
        for side, key in [(wanted, "gold"), (found, "predicted")]:
            tagset.adopt(side.tag_names, side.tags, wanted.offsets).report(arguments[key])
        columns[name] = Evaluation.of_output(wanted, found, tagset)
    return scores_of(columns)


def _aligned(gold: list[FileSource], arguments: FileArguments) -> Pair:
    options, key = arguments.reader_options(), "predicted_tag_column"
    column = arguments.typed(key) if key in arguments else None
    files, own = files_of(arguments.paths("predicted")), {"tag_column": column} if column else {}
    like_gold = {**options, "input_format": gold[0].format}
    texts = [TextFile(file.path) for file in files]  # once, since one may be a pipe
    if gold[0].has_documents:
        predicted = [_with_spans(text, own, options) for text in texts]
        pair = align_by_characters(gold, predicted)
        log_notices(notices(predicted) + count_notices(gold) + count_notices(predicted))
        return pair
    wanted = _sentences(gold)
    if column or len(texts) > 1 or not (found := read_tags_only_file(texts[0], wanted)):
        predicted = [open_with_saved_options(text, own, like_gold) for text in texts]
        log_notices(notices(predicted))
        found = _sentences(predicted)
    return align_by_position(wanted, found, arguments["gold"], arguments["predicted"])


def _with_spans(text: TextFile, own: Options, of_gold: Options) -> FileSource:
    key = of_gold.get("token_column")  # its text may stand under the same key, or under a usual one
    if key and any(f'"{key}"' in line for line in islice(text.lines(), 100)):
        own = {**own, "token_column": key}
    try:
        source = open_with_saved_options(text, {**own, "offset_unit": of_gold.get("offset_unit")})
        if source.format in ("json", "jsonl"):  # what `predict` writes has tokens and tags too
            source = open_with_saved_options(text, {**own, "input_format": "spans"})
    except DataError as error:
        cause = error.cause.replace("tag_column=", "predicted_tag_column=")
        raise DataError(error.path, error.line, cause) from None
    if not source.has_documents:
        raise DataError(text.path, None, "the gold file is text with spans, so this must be too")
    return source


def _sentences(sources: list[FileSource]) -> list[Sentence]:
    return [sentence for source in sources for sentence in source.sentences()]


def _described(scores: dict[str, Any]) -> str:
    rates = ("precision", "recall", "f1")
    overall = [("sentences", f"{scores['sentences']:,}"), ("tokens", f"{scores['tokens']:,}")]
    overall += [(name, f"{scores[name]:.2%}") for name in ("accuracy", *rates) if name in scores]
    if scores.get("unseen_tokens"):
        name = f"accuracy on {scores['unseen_tokens']:,} unseen words"
        overall.append((name, f"{scores['unseen_accuracy']:.2%}"))
    kind = "type" if "per_type" in scores else "tag"
    each = [
        (name, *(f"{row[rate]:.2%}" for rate in rates), f"{row['support']:,}")
        for name, row in scores[f"per_{kind}"].items()
    ]
    tables = [table(overall), table([(kind, *rates, "gold"), *each])]
    if "mistakes" in scores:
        kinds = [(kind.replace("_", " "), f"{n:,}") for kind, n in scores["mistakes"].items()]
        tables.append(table([("mistake", "times"), *kinds]))
    if scores["confusions"]:
        pairs = [tuple(pair.values()) for pair in scores["confusions"]]
        tables.append(table([("gold", "predicted", "times"), *pairs], left=2))
    return "\n\n".join(tables)
