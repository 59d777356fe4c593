"""The forms that have one record for each `Tagged`, together with the input's own fields."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from padless.system.notices import log
from padless.system.tables import escape_formula
from padless.tagging.formats.column_names import output_name
from padless.tagging.formats.tagged import Tagged

Fields = dict[str, Any]
Records = Iterable[tuple[Fields, Tagged]]


def jsonl(records: Records) -> Iterator[str]:
    for record in _merged(records):
        line = json.dumps(record, ensure_ascii=False)
        for separator in "\x85\u2028\u2029":  # many programs take these for line ends
            line = line.replace(separator, f"\\u{ord(separator):04x}")
        yield line + "\n"


def table(records: Records, names: Sequence[str], answer: Tagged) -> Iterator[str]:
    """CSV, with lists as JSON. `names` are all the input's fields, and `answer` is any one."""
    (header,) = _merged([(dict.fromkeys(names), answer)], quietly=True)
    text, guarded = io.StringIO(), 0
    writer = csv.writer(text)

    def row(values: Iterable[Any]) -> str:
        nonlocal guarded
        cells = [v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values]
        guarded += sum(escape_formula(cell) != cell for cell in cells)
        text.seek(text.truncate(0))
        writer.writerow(map(escape_formula, cells))
        return text.getvalue()

    yield row(header)
    for record in _merged(records):
        yield row("" if record.get(name) is None else record[name] for name in header)
    if guarded:
        log.warning(
            "%d cells start like a formula, so a ' is put before each, which offsets don't count. "
            "format=jsonl keeps every character",
            guarded,
        )


def _merged(records: Records, quietly: bool = False) -> Iterator[Fields]:
    renamed: dict[str, str] = {}
    for fields, tagged in records:
        answer, own = _answer(tagged), {}
        fields = fields | (tagged.features or {})
        for name, value in fields.items():
            free = name
            while free in answer or (free != name and free in fields):
                free = renamed[name] = f"input_{free}"
            own[free] = value
        yield own | answer
    for name, free in () if quietly else renamed.items():
        log.warning("the input's own %s is kept as %s", name, free)


def _answer(tagged: Tagged) -> Fields:
    """Each of several tag columns has its own fields: `xpos`, `xpos_scores`, `xpos_entities`."""
    entities = [_present(asdict(entity)) for entity in tagged.entities]
    answer = _present({**vars(tagged), "entities": entities, "columns": None, "features": None})
    for name, column in (tagged.columns or {}).items():
        own, name = _answer(column), output_name(name)
        while {name, f"{name}_scores", f"{name}_entities"} & answer.keys():
            name = f"column_{name}"
        answer |= {name: own["tags"]} | {f"{name}_{k}": own[k] for k in ("scores", "entities")}
    return answer


def _present(record: Fields) -> Fields:
    return {key: value for key, value in record.items() if value is not None}
