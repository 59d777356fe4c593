"""Taking the predictions out of the records that `padless predict` wrote, to get its input back."""

from collections.abc import Iterator
from typing import Any

from padless.tagging.formats.json_records import JsonRecords
from padless.tagging.formats.json_sentences import PREDICTION_KEYS, is_prediction


class InputRecords(JsonRecords):
    """Parses the output of `padless predict`, and yields each record as it was in the input."""

    def records(self, text: str, line: int) -> Iterator[tuple[int, Any]]:
        return ((number, input_fields(record)) for number, record in super().records(text, line))


def input_fields(record: Any) -> Any:
    """Return a predicted document without its predictions. Return any other record unchanged.

    The input's fields get their own names back: `input_entities` becomes `entities`.
    """
    if not is_prediction(record):
        return record
    # A model with several tag columns also writes `ner`, `ner_scores` and `ner_entities` for each.
    columns = [key.removesuffix("_scores") for key in record if key.endswith("_scores")]
    column_keys = [{name, f"{name}_scores", f"{name}_entities"} for name in columns]
    fields = dict(record)
    for names in [PREDICTION_KEYS, *sorted(column_keys, key=lambda keys: min(map(len, keys)))]:
        keys = {name: _keys_for(name, fields) for name in sorted(names)}
        # Each run of `predict` adds one key for every name, so one key more is the input's own.
        num_runs = min(map(len, keys.values()))
        for name in keys if num_runs else ():
            values = [fields.pop(key) for key in keys[name]]
            if len(values) > num_runs:
                fields[name] = values[1]
    return fields


def _keys_for(name: str, fields: dict[str, Any]) -> list[str]:
    """Return `name`, `input_name`, `input_input_name` and so on, as far as `fields` has them."""
    keys = []
    while name in fields:
        keys.append(name)
        name = f"input_{name}"
    return keys
