"""Finding the text and the spans of a task in Label Studio's full JSON export."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

Task = dict[str, Any]
Region = dict[str, Any]  # a span: its "value" has the offsets, and "to_name" names its text

# What a task holds in place of its text if the project has `<Text valueType="url">`.
TEXT_URL = re.compile(r"([a-z][-a-z0-9]*://|/data/)\S+")
MALFORMED = (AttributeError, LookupError, TypeError)  # what a task of another layout raises


def is_task(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) and bool(
        record.keys() & {"annotations", "completions", "predictions"}
    )


def regions_of(task: Task, counts: Counter[str]) -> list[Region] | None:
    """Return the spans of a task, or None if it is unannotated. Add what is left out to `counts`.

    Of several annotations, the one marked as ground truth is used, or else the last.
    """
    annotations = task.get("annotations") or task.get("completions") or []
    annotations = [a for a in annotations if not (a.get("was_cancelled") or a.get("skipped"))]
    if not annotations:
        counts["unaccepted"] += 1
        return None
    if len(annotations) > 1:
        counts["annotated twice"] += 1
    chosen = max(reversed(annotations), key=lambda item: bool(item.get("ground_truth")))
    regions = [region for region in chosen["result"] if "start" in region.get("value", {})]
    labelled_ids = {region.get("id") for region in regions if "labels" in region["value"]}
    # Skip comments and choices about a span, which are regions with that span's id.
    return [r for r in regions if "labels" in r["value"] or r.get("id") not in labelled_ids]


def sample_regions(records: Iterable[dict[str, Any]]) -> list[tuple[Task, Region]]:
    """Return each span of the tasks among `records`, with its task."""
    pairs = []
    for task in filter(is_task, records):
        with suppress(*MALFORMED):  # the reader reports this when it reaches the task
            pairs += [(task, region) for region in regions_of(task, Counter()) or ()]
    return pairs


def text_names(regions: Iterable[Region]) -> set[str]:
    """Return the names of the texts that the spans are in.

    A name comes from the labelling interface. It is usually, but not always, the text's key.
    """
    return {region["to_name"] for region in regions if isinstance(region.get("to_name"), str)}


def annotated_text_key(records: Iterable[dict[str, Any]]) -> str | None:
    """Return the key of the one text that has all the spans, if their `to_name` is such a key."""
    pairs = sample_regions(records)
    names = text_names(region for _, region in pairs)
    if len(names) != 1:
        return None
    (name,) = names
    task, region = pairs[0]
    text = task["data"].get(name)
    return name if isinstance(text, str) and str(region["value"].get("text", "")) in text else None
