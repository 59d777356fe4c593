"""Tag a file, or standard input.

usage: padless predict model=RUN [input=FILE] [output=FILE] [format=FORMAT]

  model        a run folder, its model/, or a checkpoint
  input        a table or JSON with a text column, raw text, one tokenised sentence a line, or any
               form that training reads; by default, standard input. token_column= names the
               column, and input_format=text or lines settles whether plain text is raw
  output       by default, standard output
  format       jsonl, csv, conllu, columns or text. By default it follows the output's name;
               otherwise CoNLL-U stays CoNLL-U, a terminal gets coloured text, documents get
               JSON Lines, and all else gets columns
  device       cpu (the default), cuda or mps
  trust_code   true lets the model name modules from outside padless

Examples:
  echo "Time flies like an arrow." | padless predict model=RUN
  padless predict model=RUN input=reviews.csv output=tagged.csv
  padless predict model=RUN input=test.conllu output=tagged.conllu
  padless predict model=RUN input=news.txt format=jsonl language=de line_breaks=space
"""

import os
import sys
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from padless.errors import ConfigError
from padless.system import atomic
from padless.system.notices import log, progress_bar
from padless.tagging.commands import predict_inputs
from padless.tagging.commands.arguments import READER_HELP, READER_KEYS, FileArguments
from padless.tagging.commands.open_model import open_tagger
from padless.tagging.formats import FileSource, ReadOptions, record_writers, writers
from padless.tagging.formats.column_names import is_number, match_columns
from padless.tagging.formats.conllu import FIELDS, field_and_key, fields_of
from padless.tagging.formats.conllu_writers import (
    OutputField,
    conllu,
    conllu_rewritten,
    misc_field,
    output_fields_for,
)
from padless.tagging.formats.files import InputFile, refuse_unused_splitting_options
from padless.tagging.formats.guess.raw_or_tokenized import is_raw_text
from padless.tagging.formats.guess.saved_options import open_sources
from padless.tagging.formats.options import SPLITTING
from padless.tagging.formats.tagged import Tagged

if TYPE_CHECKING:
    from padless.tagging.tagger import Tagger

KEYS = ["model", "input", "output", "format", "device", "trust_code", *READER_KEYS]
FORMATS = ("jsonl", "csv", "conllu", "columns", "text")
SUFFIXES = {
    ".jsonl": "jsonl",
    ".csv": "csv",
    ".conllu": "conllu",
    ".conll": "columns",
    ".tsv": "columns",
}


def main(command_line: list[str]) -> None:
    arguments = FileArguments(command_line, KEYS, __doc__ + READER_HELP)
    arguments.setdefault("input", "-")
    output = arguments.output("input")
    if arguments.get("format", "text") not in FORMATS:
        raise ConfigError(
            f"format must be one of {', '.join(FORMATS)}, not {arguments['format']!r}"
        )
    tagger = open_tagger(arguments)

    options = arguments.reader_options()
    splitting = {key: options[key] for key in SPLITTING if key in options}
    asked = options.get("input_format")
    if asked == "text":
        options["input_format"] = "lines"
    file, blueprint = InputFile(arguments.path("input")), tagger.blueprint
    _refuse_other_columns(ReadOptions(**options), tagger)
    (source,) = open_sources([file], options, blueprint.reading, tagged=False)
    tokenizer = blueprint.splitting.get("tokenizer")
    is_raw = asked == "text" or (asked is None and is_raw_text(source, tokenizer, bool(splitting)))
    refuse_unused_splitting_options(splitting, is_raw or source.has_documents)
    _refuse_idle_columns(source, options)
    if source.has_documents:
        records = predict_inputs.tag_documents(source, tagger, splitting)
    elif is_raw:
        records = predict_inputs.tag_raw_text(source, tagger, splitting)
    else:
        records = predict_inputs.tag_sentences(source, tagger)

    to_terminal = output is None and sys.stdout.isatty()
    if not to_terminal:
        unit = " documents" if source.has_documents else " sentences"
        records = iter(progress_bar("tagging", iterable=records, unit=unit))
    form = arguments.get("format") or _default_format(source, output, to_terminal)
    if form == "jsonl":
        _write(record_writers.jsonl(records), output)
    elif form == "csv":
        _write(record_writers.table(records, *_columns(source, is_raw, tagger)), output)
    else:
        if source.has_documents and not to_terminal and "format" not in arguments:
            log.warning(
                "the %s format has no room for the input's fields; jsonl and csv have", form
            )
        sentences = (part for _, tagged in records for part in writers.sentences_in(tagged))
        _write(_formatted(sentences, form, source, tagger, to_terminal), output)


def _refuse_other_columns(given: ReadOptions, tagger: "Tagger") -> None:
    """Each of the model's tag columns is written somewhere."""
    wanted = len(tagger.blueprint.vocabulary.tagsets)
    if given.tag_columns and len(given.tag_columns) != wanted:
        raise ConfigError(f"tag_column must name as many columns as the model tags: {wanted}")


def _refuse_idle_columns(source: FileSource, given: Container[str]) -> None:
    if "token_column" in given and source.format == "lines":
        raise ConfigError("token_column needs a table; if the input is one, set input_format=csv")
    if "sentence_column" in given and source.has_documents:
        raise ConfigError("sentence_column is for a token in each row, and these are documents")


def _default_format(source: FileSource, output: Path | None, to_terminal: bool) -> str:
    named = output and SUFFIXES.get(output.suffix.lower())
    if source.format == "conllu" and named in (None, "columns"):
        return "conllu"
    return named or ("text" if to_terminal else "jsonl" if source.has_documents else "columns")


def _columns(source: FileSource, is_raw: bool, tagger: "Tagger") -> tuple[list[str], Tagged]:
    """The input's fields, and an empty answer. Records may differ, so all of them are asked."""
    (empty,) = tagger.tag(
        [dict.fromkeys(["tokens", *tagger.blueprint.vocabulary.feature_columns], ())]
    )
    if source.has_documents:
        names = dict.fromkeys(name for document in source.documents() for name in document.fields)
        return list(names), replace(empty, offsets=[], sentences=[])
    names = dict.fromkeys(["line"] * (is_raw or source.format == "lines"))
    return list(names), replace(empty, offsets=[] if is_raw else None)


def _formatted(
    sentences: Iterable[Tagged], form: str, source: FileSource, tagger: "Tagger", to_terminal: bool
) -> Iterator[str]:
    vocabulary = tagger.blueprint.vocabulary
    if form == "text":
        has_entities = [tags.has_entities for tags in vocabulary.tagsets]
        return writers.text(sentences, has_entities, to_terminal and not os.environ.get("NO_COLOR"))
    if form == "columns":
        return writers.columns(sentences, list(vocabulary.columns))
    slots = _slots(source, tagger) if vocabulary.columns else [_slot(source, tagger)]
    if source.format == "conllu":
        return conllu_rewritten(source.lines(), sentences, slots)
    return conllu(sentences, slots)


def _slot(source: FileSource, tagger: "Tagger") -> OutputField:
    reading, has_entities = tagger.blueprint.reading, tagger.blueprint.vocabulary.tags.has_entities
    field, key = field_and_key(next(iter(source.options.tag_columns), reading.get("tag_column")))
    name = str(field).upper()
    named = FIELDS.index(name) if name in FIELDS[2:] else FIELDS.index("UPOS")
    column = source.tag_index if source.format == "conllu" and source.tag_index else named
    inputs = [str(name).upper() for name in source.options.feature_names]
    if not key and {str(column + 1), *FIELDS[column : column + 1]} & {*inputs}:
        usual = "NE" if has_entities else "Tag"  # not over its input, so in MISC
        return misc_field(field if field and not is_number(field) else usual, FIELDS)
    if has_entities and column == FIELDS.index("UPOS") and name != "UPOS":
        log.warning("the entity tags go in the UPOS field; tag_column=misc.NE puts them in MISC")
    return OutputField(column, key)


def _slots(source: FileSource, tagger: "Tagger") -> list[OutputField]:
    own = ReadOptions(tag_column=list(tagger.blueprint.vocabulary.columns)).tag_columns
    given = source.options.tag_columns or own
    places = match_columns(list(map(str, own)), list(map(str, given)))
    columns = tuple(given[places.index(place)] for place in range(len(own)))
    fields = fields_of([next(source.lines()).rstrip()]) if source.format == "conllu" else FIELDS
    by_number = given != own or tagger.blueprint.reading.get("input_format") == "conllu"
    return output_fields_for(columns, fields, by_number)


def _write(parts: Iterable[str], output: Path | None) -> None:
    encoded = (part.encode(errors="backslashreplace") for part in parts)
    if output is None:
        sys.stdout.buffer.writelines(encoded)
        return
    with atomic.replacing(output) as scratch, scratch.open("wb") as file:
        file.writelines(encoded)
