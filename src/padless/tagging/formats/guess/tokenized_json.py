"""Whether JSON records are tokenised sentences, even with a text and its entities beside them."""

from itertools import permutations
from typing import Any

from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.reader import ReadRequest, split_words

Record = dict[str, Any]


def is_tokenised(request: ReadRequest, records: list[Record]) -> bool:
    """Most must have a tag for each token: in one, two words and two topics agree by chance."""
    return sum(_has_a_tag_a_token(request, record) for record in records) > len(records) / 2


def has_token_list(request: ReadRequest, record: Record) -> bool:
    lists = list(_plain_lists(record))
    if (wanted := _named(request.options.token_column, record)) is not None:
        return wanted in lists
    return (
        heuristics.find_name(lists, "token word form wordform tokentext text sentence") is not None
    )


def _has_a_tag_a_token(request: ReadRequest, record: Record) -> bool:
    lists = _plain_lists(record)
    spaced = {key: split_words(value) for key, value in record.items() if isinstance(value, str)}
    rows = lists if has_token_list(request, record) else lists | spaced
    token, tag = (_named(getattr(request.options, f"{n}_column"), record) for n in ("token", "tag"))
    if tag and request.tagged:
        return bool(rows.get(tag)) or (tag in lists and has_token_list(request, record))
    if token is None:
        at = heuristics.find_name(list(rows), f"{heuristics.TOKEN_NAMES} {heuristics.TEXT_NAMES}")
        token = None if at is None else list(rows)[at]
    if token is None or token not in rows:
        return any(len(a) == len(b) and _are_tags(b) for a, b in permutations(lists.values(), 2))
    alike = [key for key, row in rows.items() if key != token and len(row) == len(rows[token])]
    if token in lists:
        return bool(alike)
    is_named = (
        len(rows[token]) > 1 and heuristics.find_name(alike, heuristics.TAG_NAMES) is not None
    )
    return is_named or any(_are_tags(rows[key]) for key in alike)


def _are_tags(row: list) -> bool:
    return heuristics.are_known_tags(list(map(str, row)))


def _named(wanted: int | str | None, record: Record) -> str | None:
    return next((key for key in record if wanted and key.lower() == str(wanted).lower()), None)


def _plain_lists(record: Record) -> dict[str, list]:
    lists = {key: value for key, value in record.items() if isinstance(value, list)}
    return {key: value for key, value in lists.items() if {*map(type, value)} <= {str, int}}
