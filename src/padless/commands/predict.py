"""Tag a file, or standard input.

usage: padless predict model=RUN [input=FILE] [output=FILE] [format=FORMAT]

  model        a run folder, its model/, or a checkpoint
  input        raw text, one tokenised sentence a line, or any form that training reads;
               by default, standard input. input_format=text or lines settles the first two
  output       by default, standard output
  format       conllu, columns, jsonl or text. By default CoNLL-U stays CoNLL-U, a .jsonl file
               gets JSON Lines, a terminal gets coloured text, and all else gets columns
  device       cpu (the default), cuda or mps
  trust_code   true lets the model name modules from outside padless

Examples:
  echo "Time flies like an arrow." | padless predict model=RUN
  padless predict model=RUN input=test.conllu output=tagged.conllu
  padless predict model=RUN input=news.txt format=jsonl
"""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from padless.commands.arguments import READER_HELP, READER_KEYS, Arguments
from padless.commands.models import open_tagger
from padless.errors import ConfigError
from padless.formats import Source, writers
from padless.formats.conllu import FIELDS
from padless.formats.guess.like import open_source
from padless.formats.guess.raw import is_raw_text
from padless.formats.tagged import Tagged
from padless.system import atomic
from padless.system.notices import log, progress_bar

if TYPE_CHECKING:
    from padless.tagger import Tagger

KEYS = ["model", "input", "output", "format", "device", "trust_code", *READER_KEYS]
FORMATS = ("conllu", "columns", "jsonl", "text")


def main(command_line: list[str]) -> None:
    arguments = Arguments(command_line, KEYS, __doc__ + READER_HELP)
    arguments.setdefault("input", "-")
    output = arguments.output("input")
    if arguments.get("format", "text") not in FORMATS:
        raise ConfigError(
            f"format must be one of {', '.join(FORMATS)}, not {arguments['format']!r}"
        )
    tagger = open_tagger(arguments)

    options = arguments.reader_options()
    asked = options.get("input_format")
    if asked == "text":
        options["input_format"] = "lines"
    source = open_source(arguments.path("input"), options, tagger.blueprint.reading, tagged=False)
    if asked == "text" or (asked is None and is_raw_text(source)):
        sentences = tagger.stream_text(source.lines())
    else:
        sentences = tagger.stream(sentence.tokens for sentence in source.sentences())

    to_terminal = output is None and sys.stdout.isatty()
    if not to_terminal:
        sentences = iter(progress_bar("tagging", iterable=sentences, unit=" sentences"))
    form = arguments.get("format") or _default_format(source, output, to_terminal)
    _write(_formatted(sentences, form, source, tagger, to_terminal), output)


def _default_format(source: Source, output: Path | None, to_terminal: bool) -> str:
    if output is not None and output.suffix[1:] in ("jsonl", "conllu"):
        return output.suffix[1:]
    return "conllu" if source.format == "conllu" else "text" if to_terminal else "columns"


def _formatted(
    sentences: Iterable[Tagged], form: str, source: Source, tagger: "Tagger", to_terminal: bool
) -> Iterator[str]:
    has_entities = tagger.blueprint.vocabulary.tags.has_entities
    if form == "text":
        return writers.text(sentences, has_entities, to_terminal and not os.environ.get("NO_COLOR"))
    if form != "conllu":
        return getattr(writers, form)(sentences)

    name = str(source.options.tag_column or tagger.blueprint.reading.get("tag_column")).upper()
    named = FIELDS.index(name) if name in FIELDS[2:] else FIELDS.index("UPOS")
    column = source.tag_index if source.format == "conllu" and source.tag_index else named
    if has_entities and column == FIELDS.index("UPOS") and name != "UPOS":
        log.warning("the entity tags go in the UPOS field; tag_column=misc chooses another")
    if source.format == "conllu":
        return writers.conllu_rewritten(source.lines(), sentences, column)
    return writers.conllu(sentences, column)


def _write(parts: Iterable[str], output: Path | None) -> None:
    encoded = (part.encode(errors="backslashreplace") for part in parts)
    if output is None:
        sys.stdout.buffer.writelines(encoded)
        return
    with atomic.replacing(output) as scratch, scratch.open("wb") as file:
        file.writelines(encoded)
