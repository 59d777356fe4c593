"""Writing predictions as a column file, one sentence at a time."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from reprlib import repr as brief

from padless.system.notices import log
from padless.system.plural import counted
from padless.tagging.formats.cells import QUOTED_CELL
from padless.tagging.formats.column_names import output_name
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.tagged import Tagged

ESCAPES = str.maketrans({"\t": "\\t", "\n": "\\n", "\r": "\\r"})  # these would break a row
# Matches a token that can't be written in a tab-separated row and read back unchanged.
UNWRITABLE_TOKEN = re.compile(r"[\t\n\r\0\ud800-\udfff]|^\ufeff|^ +[^ ]|[^ ] +$|^$")


def sentences_in(tagged: Tagged) -> Iterator[Tagged]:
    """Yield each sentence of a tagged document. A single sentence is yielded as it is."""
    if tagged.sentences is None:
        yield tagged
        return
    if tagged.columns:
        names = list(tagged.columns)
        for parts in zip(*map(sentences_in, tagged.columns.values()), strict=True):
            yield replace(parts[0], columns=dict(zip(names, parts, strict=True)))
        return
    entities = tagged.entities[::-1]  # reversed, so that `pop` gives the next entity
    for start, end in tagged.sentences:
        part = slice(start, end)
        offsets = None if tagged.offsets is None else tagged.offsets[part]
        sentence = Tagged(tagged.tokens[part], tagged.tags[part], tagged.scores[part], [], offsets)
        while entities and entities[-1].start < end:
            entity = entities.pop()
            shifted = replace(entity, start=entity.start - start, end=entity.end - start)
            sentence.entities.append(shifted)
        yield sentence


def tags_by_token(sentence: Tagged) -> Iterator[tuple[str, ...]]:
    """Yield a tuple for each token, with its tag in each tag column."""
    return zip(*(column.tags for column in tag_columns(sentence)), strict=True)


def tag_columns(sentence: Tagged) -> list[Tagged]:
    return list(sentence.columns.values()) if sentence.columns else [sentence]


def columns(sentences: Iterable[Tagged], names: Sequence[str] = ()) -> Iterator[str]:
    """Yield each sentence as tab-separated rows of a token and its tags, and then a blank line.

    If there are several tag columns, their `names` are written as a header.
    """
    if names:
        yield "\t".join(output_name(name).translate(ESCAPES) for name in ["token", *names]) + "\n"
    for sentence in warn_about_changed_tokens(sentences, "columns", _is_misread_in_columns):
        rows = zip(sentence.tokens, map("\t".join, tags_by_token(sentence)), strict=True)
        yield "".join(f"{token.translate(ESCAPES)}\t{tag}\n" for token, tag in rows) + "\n"


def _is_misread_in_columns(token: str) -> bool:
    """Return whether a column file's reader might take `token` for a marker, comment or quoting.

    Column files have no escapes that could prevent that.
    """
    is_comment = token.startswith("#") and (" = " in token or heuristics.COMMENT.match(token))
    is_quoted = QUOTED_CELL.fullmatch(token) or re.match(r"""\"?\[['"]|\{\s*\"|\[\s*[\[{]""", token)
    is_marker = heuristics.DOCUMENT_MARKER.fullmatch(token)
    return bool(is_comment or is_quoted or is_marker or UNWRITABLE_TOKEN.search(token))


def warn_about_changed_tokens(
    sentences: Iterable[Tagged], file_format: str, would_change: Callable[[str], object]
) -> Iterator[Tagged]:
    """Yield the non-empty `sentences`, and then warn about what won't be read back.

    That is the empty sentences, and any tokens for which `would_change` is true.
    """
    cached = lru_cache(maxsize=1 << 16)(would_change)  # for short tokens, so that it stays small
    count = num_empty = 0
    example = ""
    for number, sentence in enumerate(sentences, 1):
        for token in sentence.tokens:
            if cached(token) if len(token) < 100 else would_change(token):
                count += 1
                example = example or f"{brief(token)} in sentence {number}"
        if sentence.tokens:
            yield sentence
        else:
            num_empty += 1
    if num_empty:
        log.warning(
            "left out %s, which format=%s can't hold. Use format=jsonl",
            counted(num_empty, "empty sentence"),
            file_format,
        )
    if count:
        log.warning(
            "%s may not be read back unchanged from format=%s, such as %s. Use format=jsonl",
            counted(count, "token"),
            file_format,
            example,
        )
