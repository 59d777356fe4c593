"""Tagged sentences as columns, and for people to read. Each form yields a sentence at a time."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from reprlib import repr as brief

from padless.system.notices import log
from padless.system.tables import printable
from padless.tagging.formats.cells import QUOTED_CELL
from padless.tagging.formats.column_names import output_name
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.tagged import Tagged

COLOURS = (31, 32, 33, 34, 35, 36)
ESCAPES = str.maketrans({"\t": "\\t", "\n": "\\n", "\r": "\\r"})  # these would break a row
NO_CELL = re.compile(r"[\t\n\r\0\ud800-\udfff]|^[ \ufeff]| $|^$")  # no row gives these back


def sentences_in(tagged: Tagged) -> Iterator[Tagged]:
    """A document's sentences, or the sentence itself."""
    if tagged.sentences is None:
        yield tagged
    elif tagged.columns:
        names, columns = list(tagged.columns), map(sentences_in, tagged.columns.values())
        for parts in zip(*columns, strict=True):
            yield replace(parts[0], columns=dict(zip(names, parts, strict=True)))
        return
    entities = tagged.entities[::-1]
    for a, b in tagged.sentences or ():
        offsets = tagged.offsets and tagged.offsets[a:b]
        sentence = Tagged(tagged.tokens[a:b], tagged.tags[a:b], tagged.scores[a:b], [], offsets)
        while entities and entities[-1].start < b:
            entity = entities.pop()
            sentence.entities.append(replace(entity, start=entity.start - a, end=entity.end - a))
        yield sentence


def tags_by_token(sentence: Tagged) -> Iterator[tuple[str, ...]]:
    """Each token's tags: one for each tag column."""
    return zip(*(column.tags for column in _each_column(sentence)), strict=True)


def _each_column(sentence: Tagged) -> list[Tagged]:
    return list(sentence.columns.values()) if sentence.columns else [sentence]


def columns(sentences: Iterable[Tagged], names: Sequence[str] = ()) -> Iterator[str]:
    """Several tag columns get a header with their `names`."""
    if names:
        yield "\t".join(output_name(name).translate(ESCAPES) for name in ["token", *names]) + "\n"
    for sentence in warn_about_changed_tokens(sentences, "columns", _changes_in_columns):
        rows = zip(sentence.tokens, map("\t".join, tags_by_token(sentence)), strict=True)
        yield "".join(f"{token.translate(ESCAPES)}\t{tag}\n" for token, tag in rows) + "\n"


def text(sentences: Iterable[Tagged], has_entities: Sequence[bool], colour: bool) -> Iterator[str]:
    """For people: `[New York LOC]` for entities, and `word/TAG` for other tags.

    Of several columns of entities, the first gets the brackets.
    """

    def paint(words: str, kind: str) -> str:
        code = COLOURS[zlib.crc32(kind.encode()) % len(COLOURS)]
        return f"\x1b[{code}m{words}\x1b[0m" if colour else words

    bracketed = has_entities.index(True) if any(has_entities) else None
    for sentence in sentences:
        words, each = [printable(token) for token in sentence.tokens], _each_column(sentence)
        for tags in (column.tags for number, column in enumerate(each) if number != bracketed):
            words = [word + paint(f"/{tag}", tag) for word, tag in zip(words, tags, strict=True)]
        for entity in () if bracketed is None else reversed(each[bracketed].entities):
            marked = " ".join([*words[entity.start : entity.end], entity.type]).rstrip()
            words[entity.start : entity.end] = [paint(f"[{marked}]", entity.type)]
        yield " ".join(words) + "\n"


def _changes_in_columns(token: str) -> bool:
    """A column file has no escapes, so its reader takes these for markers, comments or quoting."""
    is_comment = token.startswith("#") and (" = " in token or heuristics.COMMENT.match(token))
    is_quoted = QUOTED_CELL.fullmatch(token) or re.match(r"""\"?\[['"]|\{\s*\"|\[\s*[\[{]""", token)
    is_marker = heuristics.DOCUMENT_MARKER.fullmatch(token)
    return bool(is_comment or is_quoted or is_marker or NO_CELL.search(token))


def warn_about_changed_tokens(
    sentences: Iterable[Tagged], form: str, changes: Callable[[str], object]
) -> Iterator[Tagged]:
    """At the end, say which tokens wouldn't be read back as they are."""
    count, first, changes = 0, "", lru_cache(maxsize=1 << 16)(changes)
    for number, sentence in enumerate(sentences, 1):
        for token in filter(changes, sentence.tokens):
            count, first = count + 1, first or f"{brief(token)} in sentence {number}"
        yield sentence
    if count:
        message = "%d tokens may not be read back from format=%s, such as %s. Use format=jsonl"
        log.warning(message, count, form, first)
