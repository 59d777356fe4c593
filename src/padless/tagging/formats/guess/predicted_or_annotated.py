"""Choosing between the predictions and the annotations in a file that `padless predict` wrote.

`predict` copies a document's fields to its output, so that file may hold gold annotations too.
Scoring a model against its own predictions gives 100%, so the annotations are preferred.
"""

import csv
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from padless.errors import DataError
from padless.tagging.formats.decoding import TextFile
from padless.tagging.formats.guess.json_texts import SAMPLE_RECORDS
from padless.tagging.formats.guess.table_sample import TableSample
from padless.tagging.formats.guess.tokenized_json import is_tokenized
from padless.tagging.formats.json_records import JsonRecords
from padless.tagging.formats.json_sentences import is_prediction
from padless.tagging.formats.prediction_records import input_fields
from padless.tagging.formats.reader import ReadRequest
from padless.tagging.formats.spans.record_keys import Record, annotated_keys

# The keys that `predict` writes for a sentence as well as for a document.
OUTPUT_KEYS = {"tokens", "tags", "scores", "entities"}
ANNOTATIONS_NOTICE = (
    "this is output of padless predict. The annotations of its input are read, and its "
    "predictions are ignored; to score those, give this file as predicted="
)
PREDICTIONS_NOTICE = (
    "this is output of padless predict. Unless its tags were corrected, they are a model's "
    "predictions, and scores against them show only how well a model agrees with that one"
)


def annotated_json_inputs(parser: JsonRecords, file: TextFile, head: str) -> list[Record]:
    """Return a sample of the records that `predict` was given, if their annotations are to be read.

    Otherwise return an empty list. `head` is the start of the file.
    """

    def records() -> Iterator[Record]:
        texts = file.bare_lines() if parser.file_format == "jsonl" else [head]
        with suppress(DataError):  # this error is raised again when the file is read
            for text in texts:
                yield from (item for _, item in parser.records(text, 1) if isinstance(item, dict))

    inputs = _annotated_inputs(parser.request, records())
    if not inputs and _annotated_inputs(parser.request, map(_with_parsed_lists, records())):
        raise _lists_in_cells_error(parser.request)
    return inputs


def refuse_annotations_in_cells(sample: TableSample, file: TextFile) -> None:
    """Raise `DataError` if `predict` wrote this table, and copied annotations into its cells."""
    if not is_prediction(dict.fromkeys(sample.header)):
        return

    def records() -> Iterator[Record]:
        csv.field_size_limit(max(csv.field_size_limit(), sample.request.options.max_line_length))
        lines = islice(file.lines(), sample.header_line, None)
        with suppress(csv.Error, DataError):  # the table's reader reports what is wrong
            for row in csv.reader(lines, delimiter=sample.dialect.separator):
                yield _with_parsed_lists(dict(zip(sample.header, row, strict=False)))

    if _annotated_inputs(sample.request, records()):
        raise _lists_in_cells_error(sample.request)


def prediction_notices(request: ReadRequest, record: Record) -> list[str]:
    """Return a notice if `predict` wrote `record`, and its predictions are taken for gold tags."""
    column = str(request.tag_column or "tags").casefold()
    is_predicted = column in ("tags", "entities") or f"{column}_scores" in record
    is_gold = request.tagged and not request.use_predictions
    return [PREDICTIONS_NOTICE] if is_gold and is_predicted and record.keys() >= OUTPUT_KEYS else []


def _annotated_inputs(request: ReadRequest, records: Iterator[Record]) -> list[Record]:
    """Return the first of `records` without their predictions, or [] to read the file as it is."""
    if not request.tagged or request.use_predictions:
        return []
    first = next(records, None)
    if not is_prediction(first):
        return []
    inputs = map(input_fields, chain([first], records))
    sample = list(islice(inputs, SAMPLE_RECORDS))
    without_columns = replace(request.options, token_column=None, tag_column=None)
    if is_tokenized(replace(request, options=without_columns), sample):
        keys = list(sample[0])
    else:
        # Spans may be rare, so look for one in the whole file.
        annotated = next(filter(annotated_keys, chain(sample, inputs)), None)
        if annotated is None:
            return []
        keys = annotated_keys(annotated)
        sample.append(annotated)
    # The user may name a key that holds no annotations, as with `tag_column=tags`.
    requested = request.tag_column if request.use_predictions is None else None
    if requested and str(requested).casefold() not in map(str.casefold, keys):
        return []
    return sample


def _with_parsed_lists(record: Record) -> Record:
    """Parse the strings that hold JSON lists or objects, as the cells of a table do."""

    def parse(value: Any) -> Any:
        with suppress(ValueError, RecursionError):
            if isinstance(value, str) and value.startswith(("[", "{")):
                return json.loads(value)
        return value

    return {key: parse(value) for key, value in record.items()}


def _lists_in_cells_error(request: ReadRequest) -> DataError:
    cause = (
        "this is output of padless predict, and the annotations of its input can't be read from a "
        "table's cells. Use the annotation tool's JSON export or, to read the model's predictions "
        "as if they were correct, set tag_column=tags"
    )
    return request.error(1, cause)
