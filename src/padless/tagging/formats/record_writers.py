"""Writing predictions as JSON Lines or CSV: one record per `Tagged`, with the input's fields."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from padless.system.notices import log
from padless.system.plural import counted
from padless.system.tables import escape_formula
from padless.tagging.formats.column_names import output_name
from padless.tagging.formats.json_records import to_json
from padless.tagging.formats.tagged import Tagged

Fields = dict[str, Any]
Records = Iterable[tuple[Fields, Tagged]]  # each input record's fields, and its prediction


def jsonl(records: Records) -> Iterator[str]:
    """Yield one line of JSON for each record."""
    for record in _merge_fields(records):
        line = to_json(record)
        for separator in "\x85\u2028\u2029":  # many programs treat these as line breaks
            line = line.replace(separator, f"\\u{ord(separator):04x}")
        yield line + "\n"


def table(records: Records, input_fields: Sequence[str], example: Tagged) -> Iterator[str]:
    """Yield a CSV header and then one row for each record. Lists are written as JSON.

    The header is built from `input_fields`, the names of all the input's fields, and from
    `example`, which may be any prediction.
    """
    empty_fields = dict.fromkeys(input_fields)
    (header,) = _merge_fields([(empty_fields, example)], warn=False)
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    num_escaped = 0

    def format_row(values: Iterable[Any]) -> str:
        nonlocal num_escaped
        cells = [v if isinstance(v, str) else to_json(v) for v in values]
        num_escaped += sum(escape_formula(cell) != cell for cell in cells)
        buffer.truncate(0)
        buffer.seek(0)
        writer.writerow(map(escape_formula, cells))
        return buffer.getvalue()

    yield format_row(header)
    # A field's new name depends on the other fields, so give each record all those of the header.
    for record in _merge_fields((empty_fields | fields, tagged) for fields, tagged in records):
        yield format_row("" if record.get(name) is None else record[name] for name in header)
    if num_escaped:
        log.warning(
            "put a ' before %s that a spreadsheet would run as a formula; the offsets don't count "
            "that character. format=jsonl writes the text unchanged",
            counted(num_escaped, "cell"),
        )


def _merge_fields(records: Records, warn: bool = True) -> Iterator[Fields]:
    """Yield each record's input fields followed by its prediction's fields.

    An input field that has the name of a prediction's field gets the prefix `input_`.
    """
    renamed: dict[str, str] = {}
    for fields, tagged in records:
        prediction = _prediction_fields(tagged)
        fields = fields | (tagged.features or {})
        inputs = {}
        for name, value in fields.items():
            new_name = name
            while new_name in prediction or (new_name != name and new_name in fields):
                new_name = f"input_{new_name}"
                renamed[name] = new_name
            inputs[new_name] = value
        yield inputs | prediction
    if warn:
        for name, new_name in renamed.items():
            log.warning(
                "the input's own %s is kept as %s, because the predictions use that field name",
                name,
                new_name,
            )


def _prediction_fields(tagged: Tagged) -> Fields:
    """Return a prediction as a record.

    With several tag columns, each adds three fields, like `xpos`, `xpos_scores`, `xpos_entities`.
    """
    entities = [_without_none(asdict(entity)) for entity in tagged.entities]
    fields = {**vars(tagged), "entities": entities, "columns": None, "features": None}
    record = _without_none(fields)
    for name, column in (tagged.columns or {}).items():
        column_fields = _prediction_fields(column)
        name = output_name(name)
        while {name, f"{name}_scores", f"{name}_entities"} & record.keys():
            name = f"column_{name}"
        record[name] = column_fields["tags"]
        record[f"{name}_scores"] = column_fields["scores"]
        record[f"{name}_entities"] = column_fields["entities"]
    return record


def _without_none(record: Fields) -> Fields:
    return {key: value for key, value in record.items() if value is not None}
