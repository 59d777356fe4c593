"""Tag a file, or standard input, with a trained model.

usage: padless predict model=RUN [input=FILE] [output=FILE] [format=FORMAT]

  model        a run folder, its model/ folder, a zip of either, or a checkpoint; on disk, or at a
               URL such as hf://USER/MODEL or s3://bucket/model
  input        the file to tag; by default, standard input. It may hold documents (a table or JSON
               with a text column, which token_column= can name), raw text, one tokenized sentence
               a line, or any file format that training reads. For plain text, input_format=text
               means raw text, and input_format=lines means already tokenized
  output       the file to write; by default, standard output
  format       jsonl, csv, conllu, columns or text. By default it follows the output's extension;
               otherwise CoNLL-U stays CoNLL-U, a terminal gets coloured text, documents get
               JSON Lines, and all else gets columns (a token and its tag on each line)
  workers      how many CPU cores to use; by default, all
  device       cpu (the default), cuda or mps
  trust_code   true lets the model import and run classes from outside padless

Examples:
  echo "Time flies like an arrow." | padless predict model=RUN
  padless predict model=RUN input=reviews.csv output=tagged.csv
  padless predict model=RUN input=test.conllu output=tagged.conllu
  padless predict model=RUN input=news.txt format=jsonl language=de line_breaks=space
"""

import os
import re
import sys
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from reprlib import repr as brief
from typing import Any

from padless.errors import ConfigError, DataError
from padless.system import atomic
from padless.system.allocator import rare_garbage_collection
from padless.system.cores import threads_per_rank
from padless.system.notices import log
from padless.tagging.commands import predict_inputs
from padless.tagging.commands.arguments import READER_HELP, READER_KEYS, FileArguments
from padless.tagging.commands.open_model import open_tagger
from padless.tagging.commands.predict_in_chunks import tag_in_chunks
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
from padless.tagging.formats.decoding import LINE_END
from padless.tagging.formats.files import InputFile, refuse_unused_splitting_options
from padless.tagging.formats.guess.raw_or_tokenized import is_raw_text
from padless.tagging.formats.guess.saved_options import open_sources
from padless.tagging.formats.guess.text_tables import unrecognized_header
from padless.tagging.formats.options import SPLITTING_OPTIONS
from padless.tagging.formats.readable_text import ReadableText
from padless.tagging.formats.record_writers import Record, texts_then_warnings
from padless.tagging.formats.tagged import Tagged
from padless.tagging.tagger import Tagger

KEYS = ["model", "input", "output", "format", "workers", "device", "trust_code", *READER_KEYS]
OUTPUT_FORMATS = ("jsonl", "csv", "conllu", "columns", "text")
FORMAT_BY_SUFFIX = {
    ".jsonl": "jsonl",
    ".csv": "csv",
    ".conllu": "conllu",
    ".conll": "columns",
    ".tsv": "columns",
}


@rare_garbage_collection()
def main(command_line: list[str]) -> None:
    """Run `padless predict`: stream the input through the model and into the output."""
    arguments = FileArguments(command_line, KEYS, __doc__ + READER_HELP)
    arguments.setdefault("input", "-")
    output = arguments.output("input")
    if arguments.get("format", "text") not in OUTPUT_FORMATS:
        raise ConfigError(
            f"format must be one of {', '.join(OUTPUT_FORMATS)}, not {arguments['format']!r}"
        )
    workers = arguments.count("workers") if "workers" in arguments else threads_per_rank()
    tagger = open_tagger(arguments, threads=workers)

    options = arguments.reader_options()
    splitting = {key: options[key] for key in SPLITTING_OPTIONS if key in options}
    input_format = options.get("input_format")
    if input_format == "text":  # Raw text has no reader of its own: it is read as lines.
        options["input_format"] = "lines"
    file = InputFile(arguments.path("input"))
    spec = tagger.blueprint
    _check_tag_column_count(ReadOptions(**options), tagger)
    (source,) = open_sources([file], options, spec.reading, tagged=False)
    tokenizer = spec.splitting.get("tokenizer")
    _refuse_unused_column_options(source, options)
    if input_format is None:
        _refuse_table_read_as_lines(source)
        is_raw = is_raw_text(source, tokenizer, bool(splitting))
    else:
        is_raw = input_format == "text"
    refuse_unused_splitting_options(splitting, is_raw or source.has_documents)
    if source.has_documents:
        to_tag = predict_inputs.documents(source, tagger, splitting)
    elif is_raw:
        to_tag = predict_inputs.raw_text(source, tagger, splitting)
    else:
        to_tag = predict_inputs.sentences(source, tagger)

    to_terminal = output is None and sys.stdout.isatty()
    output_format = arguments.get("format") or _default_format(source, output, to_terminal)
    drops_fields = source.has_documents and output_format not in ("jsonl", "csv")
    if drops_fields and not to_terminal and "format" not in arguments:
        log.warning(
            "the %s format has no room for the input's fields, so they are left out; "
            "format=jsonl or format=csv keeps them",
            output_format,
        )
    format_chunk, join_chunks = _output_steps(output_format, source, is_raw, tagger, to_terminal)
    unit = None if to_terminal else "documents" if source.has_documents else "sentences"
    chunks = tag_in_chunks(str(source.path), to_tag, tagger, format_chunk, workers, unit)
    with closing(chunks):  # This ends any worker processes, also after an error or Ctrl-C.
        _write(join_chunks(chunks), output)


def _check_tag_column_count(options: ReadOptions, tagger: Tagger) -> None:
    """Raise if `tag_column=` is given, and doesn't name an output column for each model head."""
    num_columns = len(tagger.blueprint.vocabulary.tagsets)
    if options.tag_columns and len(options.tag_columns) != num_columns:
        raise ConfigError(
            f"tag_column must name as many columns as the model predicts: {num_columns}"
        )


def _refuse_unused_column_options(source: FileSource, options: Container[str]) -> None:
    """Raise if `token_column=` or `sentence_column=` would have no effect on this input."""
    if "token_column" in options and source.format == "lines":
        raise ConfigError(
            "token_column needs a table, but the input was read as plain lines; "
            "if it is a table, set input_format=csv"
        )
    if "sentence_column" in options and source.has_documents:
        raise ConfigError(
            "sentence_column is for tables with one token in each row, and these are documents. "
            "Leave it out."
        )


def _refuse_table_read_as_lines(source: FileSource) -> None:
    """Raise if the input is a table in which no column has a usual name for text or tokens."""
    if source.format != "lines":
        return
    sample = "".join(islice(source.lines(), 200))[:100_000]
    if found := unrecognized_header(re.split(LINE_END, sample)):
        line, header, separator = found
        table_format = "tsv" if separator == "\t" else "csv"
        raise DataError(
            source.path,
            line,
            f"this looks like a table, starting with {brief(header)}; choose the column to tag "
            f"with input_format={table_format} token_column=NAME, or its number if there is no "
            "header. If it is plain text, set input_format=text, or "
            "input_format=lines if it is tokenized",
        )


def _default_format(source: FileSource, output: Path | None, to_terminal: bool) -> str:
    """Return the output format to use when `format=` isn't given."""
    suffix_format = None if output is None else FORMAT_BY_SUFFIX.get(output.suffix.lower())
    if source.format == "conllu" and suffix_format in (None, "columns"):
        return "conllu"
    if suffix_format:
        return suffix_format
    if to_terminal:
        return "text"
    return "jsonl" if source.has_documents else "columns"


def _csv_layout(source: FileSource, is_raw: bool, tagger: Tagger) -> tuple[list[str], Tagged]:
    """Return what the CSV header is made from: the input's field names, and an empty prediction."""
    empty_sentence = dict.fromkeys(["tokens", *tagger.blueprint.vocabulary.feature_columns], ())
    (empty,) = tagger.tag([empty_sentence])
    if source.has_documents:
        # Documents may differ in their fields, so collect the names from all of them.
        names = dict.fromkeys(name for document in source.documents() for name in document.fields)
        return list(names), replace(empty, offsets=[], sentences=[])
    field_names = ["line"] if is_raw or source.format == "lines" else []
    return field_names, replace(empty, offsets=[] if is_raw else None)


def _output_steps(
    output_format: str, source: FileSource, is_raw: bool, tagger: Tagger, to_terminal: bool
) -> tuple[Callable[[list[Record]], Any], Callable[[Iterable[Any]], Iterator[str]]]:
    """Return a function that formats a chunk by itself, and one that joins such results as text."""
    if output_format == "jsonl":
        return record_writers.jsonl, texts_then_warnings
    if output_format == "csv":
        table = record_writers.Table(*_csv_layout(source, is_raw, tagger))
        return table.rows, lambda rows: texts_then_warnings(chain([table.header()], rows))
    if output_format == "text":
        has_entities = [tags.has_entities for tags in tagger.blueprint.vocabulary.tagsets]
        use_colour = to_terminal and not os.environ.get("NO_COLOR")
        return ReadableText(has_entities, use_colour).lines, texts_then_warnings
    # The other formats number their sentences, so the main process writes them all.
    return _sentences_of, partial(_format_sentences, output_format, source, tagger)


def _sentences_of(records: list[Record]) -> list[Tagged]:
    return [sentence for record in records for sentence in writers.sentences_in(record.tagged)]


def _format_sentences(
    output_format: str, source: FileSource, tagger: Tagger, chunks: Iterable[list[Tagged]]
) -> Iterator[str]:
    """Return the output, in pieces of text, for the formats "columns" and "conllu"."""
    vocabulary = tagger.blueprint.vocabulary
    sentences = chain.from_iterable(chunks)
    if output_format == "columns":
        return writers.columns(sentences, list(vocabulary.columns))
    fields = fields_of([next(source.lines()).rstrip()]) if source.format == "conllu" else FIELDS
    if vocabulary.columns:
        output_fields = _conllu_fields(source, fields, tagger)
    else:
        output_fields = [_conllu_field(source, fields, tagger)]
    if source.format == "conllu":
        return conllu_rewritten(source.lines(), fields, sentences, output_fields)
    return conllu(sentences, output_fields)


def _conllu_field(source: FileSource, fields: list[str], tagger: Tagger) -> OutputField:
    """Return which of the CoNLL-U `fields` gets the predictions of a model with one tag column."""
    has_entities = tagger.blueprint.vocabulary.tags.has_entities
    if source.options.tag_columns:
        field, key = field_and_key(source.options.tag_columns[0])
    else:
        field, key = field_and_key(tagger.blueprint.reading.get("tag_column"))
    field_name = str(field).upper()
    if source.format == "conllu" and source.tag_index is not None:
        column = source.tag_index
    elif field_name in FIELDS[2:]:  # Any field but ID and FORM.
        column = FIELDS.index(field_name)
    else:
        column = FIELDS.index("UPOS")

    # Don't overwrite a column that the model reads as a feature: use a key of MISC instead.
    feature_names = {str(name).upper() for name in source.options.feature_names}
    column_number_and_name = {str(column + 1), fields[column].upper()}
    if not key and column_number_and_name & feature_names:
        default_key = "NE" if has_entities else "Tag"
        return misc_field(field if field and not is_number(field) else default_key, fields)
    if has_entities and fields[column] == "UPOS" and field_name != "UPOS":
        advice = "tag_column= chooses another"
        if "MISC" in fields:
            advice = "tag_column=misc.NE puts them in MISC"
        log.warning("the entity tags go in the UPOS field; %s", advice)
    return OutputField(column, key)


def _conllu_fields(source: FileSource, fields: list[str], tagger: Tagger) -> list[OutputField]:
    """Return one of `fields` for each of a model's several tag columns, in the model's order."""
    model_columns = ReadOptions(tag_column=list(tagger.blueprint.vocabulary.columns)).tag_columns
    requested = source.options.tag_columns or model_columns
    # `model_indices[i]` is the index of the model's column that `requested[i]` stands for.
    model_indices = match_columns(list(map(str, model_columns)), list(map(str, requested)))
    columns = tuple(requested[model_indices.index(i)] for i in range(len(model_columns)))
    # A column number from training means a CoNLL-U field only if the training file was CoNLL-U.
    trained_on_conllu = tagger.blueprint.reading.get("input_format") == "conllu"
    numbers_are_fields = requested != model_columns or trained_on_conllu
    return output_fields_for(columns, fields, numbers_are_fields)


def _write(chunks: Iterable[str], output: Path | None) -> None:
    """Write UTF-8 to standard output, or to a file that appears only once it is complete."""
    encoded = (chunk.encode(errors="backslashreplace") for chunk in chunks)
    if output is None:
        sys.stdout.buffer.writelines(encoded)
        return
    with atomic.replacing(output) as temporary, temporary.open("wb") as file:
        file.writelines(encoded)
