"""The forms in which tagged sentences are written. Each yields text a sentence at a time."""

import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from functools import lru_cache
from reprlib import repr as brief

from padless.formats.cells import QUOTED_CELL
from padless.formats.guess import clues
from padless.formats.tagged import Tagged
from padless.system.notices import log
from padless.system.tables import printable

COLOURS = (31, 32, 33, 34, 35, 36)
ESCAPES = str.maketrans({"\t": "\\t", "\n": "\\n", "\r": "\\r"})  # these would break a row
NO_CELL = re.compile(r"[\t\n\r\0\ud800-\udfff]|^[ \ufeff]| $|^$")  # no row gives these back


def columns(sentences: Iterable[Tagged]) -> Iterator[str]:
    for sentence in _watched(sentences, "columns", _changes_in_columns):
        rows = zip(sentence.tokens, sentence.tags, strict=True)
        yield "".join(f"{token.translate(ESCAPES)}\t{tag}\n" for token, tag in rows) + "\n"


def jsonl(sentences: Iterable[Tagged]) -> Iterator[str]:
    for sentence in sentences:
        entities = [_present(asdict(entity)) for entity in sentence.entities]
        line = json.dumps(_present({**vars(sentence), "entities": entities}), ensure_ascii=False)
        for separator in "\x85\u2028\u2029":  # many programs take these for line ends
            line = line.replace(separator, f"\\u{ord(separator):04x}")
        yield line + "\n"


def conllu(sentences: Iterable[Tagged], column: int) -> Iterator[str]:
    """New CoNLL-U, with the tags in `column`, counted from 0."""
    for sentence in _watched(sentences, "conllu", NO_CELL.search):
        for number, (token, tag) in enumerate(zip(sentence.tokens, sentence.tags, strict=True), 1):
            fields = [str(number), token.translate(ESCAPES), *"________"]
            fields[column] = tag
            yield "\t".join(fields) + "\n"
        yield "\n"


def conllu_rewritten(
    lines: Iterable[str], sentences: Iterable[Tagged], column: int
) -> Iterator[str]:
    """The `lines` of a CoNLL-U file, with only the words' `column` changed."""
    tags = (tag for sentence in sentences for tag in sentence.tags)
    for line in lines:
        content = line.rstrip("\r\n")
        fields = content.split("\t")
        if fields[0].strip(" ").isdigit():  # not a comment, a range or an empty node
            fields[column] = next(tags)
        yield "\t".join(fields) + line[len(content) :]
    next(tags, None)  # a fault after the last word is still a fault


def text(sentences: Iterable[Tagged], has_entities: bool, colour: bool) -> Iterator[str]:
    """For people: `[New York LOC]` for entities, and `word/TAG` for other tags."""

    def paint(words: str, kind: str) -> str:
        code = COLOURS[zlib.crc32(kind.encode()) % len(COLOURS)]
        return f"\x1b[{code}m{words}\x1b[0m" if colour else words

    for sentence in sentences:
        words = [printable(token) for token in sentence.tokens]
        for entity in reversed(sentence.entities):
            marked = " ".join([*words[entity.start : entity.end], entity.type]).rstrip()
            words[entity.start : entity.end] = [paint(f"[{marked}]", entity.type)]
        if not has_entities:
            words = [w + paint(f"/{tag}", tag) for w, tag in zip(words, sentence.tags, strict=True)]
        yield " ".join(words) + "\n"


def _changes_in_columns(token: str) -> bool:
    """A column file has no escapes, so its reader takes these for markers, comments or quoting."""
    is_comment = token.startswith("#") and (" = " in token or clues.COMMENT.match(token))
    is_quoted = QUOTED_CELL.fullmatch(token) or re.match(r"""\"?\[['"]|\{\s*\"|\[\s*[\[{]""", token)
    is_marker = clues.DOCUMENT_MARKER.fullmatch(token)
    return bool(is_comment or is_quoted or is_marker or NO_CELL.search(token))


def _watched(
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


def _present(record: dict) -> dict:
    return {key: value for key, value in record.items() if value is not None}
