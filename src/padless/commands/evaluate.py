"""Score a model on a tagged file, or score any system's output against gold tags.

usage: padless evaluate model=RUN input=FILE [output=scores.json]
       padless evaluate gold=FILE predicted=FILE [output=scores.json]

  model                  a run folder, its model/, or a checkpoint
  device, trust_code     as for predict
  gold, predicted        aligned by position, so they must have the same number of tokens
  predicted_tag_column   where the predicted tags are, if not where the gold ones are
  scheme                 the gold file's scheme, if it is detected wrongly
  output                 a JSON file for all the scores

Examples:
  padless evaluate model=RUN input=test.conllu output=scores.json
  padless evaluate gold=test.conll predicted=other_system.conll
  padless evaluate gold=both.txt predicted=both.txt tag_column=-2 predicted_tag_column=-1
"""

import json
from itertools import chain
from typing import Any

from padless.commands.arguments import READER_HELP, READER_KEYS, Arguments
from padless.commands.models import open_tagger
from padless.data.corpus import Corpus
from padless.data.schemes import SCHEMES, detect_scheme
from padless.errors import ConfigError, DataError
from padless.formats import Sentence, Source
from padless.formats.guess.like import open_source
from padless.system import atomic
from padless.system.notices import log
from padless.system.tables import table

MODEL_KEYS = {"model", "input", "device", "trust_code"}
OUTPUT_KEYS = {"gold", "predicted", "predicted_tag_column", "scheme"}


def main(command_line: list[str]) -> None:
    keys = [*MODEL_KEYS, *OUTPUT_KEYS, "output", *READER_KEYS]
    arguments = Arguments(command_line, keys, __doc__ + READER_HELP)
    if MODEL_KEYS & {*arguments} and OUTPUT_KEYS & {*arguments}:
        raise ConfigError("give either model= and input=, or gold= and predicted=")
    output = arguments.output("input", "gold", "predicted")
    scores = (_of_output if OUTPUT_KEYS & {*arguments} else _of_model)(arguments)
    if output is not None:
        atomic.write_text(output, json.dumps(scores, indent=2) + "\n")
    print(_described(scores))


def _of_model(arguments: Arguments) -> dict[str, Any]:
    path, tagger = arguments.path("input"), open_tagger(arguments)
    from padless.scoring.evaluation import evaluate

    return evaluate(tagger, path, **arguments.reader_options())


def _of_output(arguments: Arguments) -> dict[str, Any]:
    scheme = arguments.get("scheme")
    if scheme not in (None, *SCHEMES):
        raise ConfigError(f"scheme must be one of {', '.join(SCHEMES)}, not {scheme!r}")
    options, column = arguments.reader_options(), arguments.get("predicted_tag_column")
    gold = open_source(arguments.path("gold"), options)
    like_gold = {**options, "input_format": gold.format}
    own_column = {"tag_column": column} if column else {}
    predicted = open_source(arguments.path("predicted"), own_column, like_gold)
    corpus, output = map(Corpus.from_sentences, _aligned(gold, predicted))
    from padless.scoring.evaluation import Evaluation

    tagset = detect_scheme(corpus.tag_names, corpus.tags, corpus.offsets, scheme)
    for side, source in [(corpus, gold), (output, predicted)]:
        tagset.adopt(side.tag_names, side.tags, corpus.offsets).report(str(source.path))
    return Evaluation.of_output(corpus, output, tagset).scores()


def _aligned(gold: Source, predicted: Source) -> tuple[list[Sentence], list[Sentence]]:
    wanted, found = list(gold.sentences()), list(predicted.sentences())
    wanted_tokens = list(chain.from_iterable(sentence.tokens for sentence in wanted))
    found_tokens = list(chain.from_iterable(sentence.tokens for sentence in found))
    if len(wanted) != len(found) and len(wanted_tokens) == len(found_tokens):
        log.warning("the files break sentences in different places; the gold file's breaks count")
    else:
        for a, b in zip(wanted, found, strict=False):
            if len(a.tokens) != len(b.tokens):
                theirs = f"the one at line {a.line} of {gold.path} has {len(a.tokens)}"
                cause = f"this sentence has {len(b.tokens)} tokens, but {theirs}"
                raise DataError(predicted.path, b.line, cause)
        if len(wanted) != len(found):
            cause = f"it has {len(found_tokens)} tokens, but {gold.path} has {len(wanted_tokens)}"
            raise DataError(predicted.path, None, cause)
    if different := [(a, b) for a, b in zip(wanted_tokens, found_tokens, strict=True) if a != b]:
        message = "%d tokens are spelled differently in the two files, such as %r and %r"
        log.warning(message, len(different), *different[0])
    return wanted, found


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
    if scores["confusions"]:
        pairs = [tuple(pair.values()) for pair in scores["confusions"]]
        tables.append(table([("gold", "predicted", "times"), *pairs], left=2))
    return "\n\n".join(tables)
