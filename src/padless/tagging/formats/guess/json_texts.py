"""Detecting JSON records that hold raw texts, with or without spans, rather than tokens."""

from contextlib import suppress
from itertools import islice

from padless.errors import DataError
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.tokenized_json import (
    has_token_list,
    has_unrelated_list,
    is_tokenized,
)
from padless.tagging.formats.json_records import JsonRecords
from padless.tagging.formats.json_sentences import is_prediction
from padless.tagging.formats.reader import ReadRequest
from padless.tagging.formats.spans import label_studio
from padless.tagging.formats.spans.record_keys import (
    Record,
    empty_span_keys,
    find_text_key,
    normalize_record,
    span_keys,
)

SAMPLE_RECORDS = 1000


def first_records(json: JsonRecords, head: str) -> list[Record]:
    """Return the JSON objects in `head`, the start of a file, as a sample for detection."""
    records = []
    with suppress(DataError):  # `head` may end inside a record
        for _, record in islice(json.records(head, 1), SAMPLE_RECORDS):
            records += normalize_record(record)
    return [record for record in records if isinstance(record, dict)]


def holds_texts(request: ReadRequest, records: list[Record]) -> bool:
    """Guess whether `records` hold raw texts, rather than tokenized sentences.

    Raw texts either have entity spans or, if the request allows it, are documents to tag.
    """
    if not records:
        return False
    first = records[0]
    key = find_text_key(request, first)
    if request.allow_documents and key and is_prediction(first):
        return True
    if request.allow_documents and key and has_unrelated_list(request, records, key):
        return True
    if is_tokenized(request, records) or (key is None and has_token_list(request, first)):
        return False
    if any(span_keys(record) or label_studio.is_task(record) for record in records):
        return request.tagged or not has_token_list(request, first)
    if key is None or has_token_list(request, first):
        return False
    if request.tagged:
        return any(map(empty_span_keys, records))
    is_text_key = request.options.token_column or heuristics.is_named(key, heuristics.TEXT_NAMES)
    return (
        request.allow_documents and bool(is_text_key) and not heuristics.is_named(key, "token word")
    )
