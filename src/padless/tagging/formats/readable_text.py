"""Writing predictions for people to read: `[New York LOC]` for entities, or else `word/TAG`."""

import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from unicodedata import east_asian_width

from padless.system.tables import printable
from padless.tagging.formats.record_writers import Record, Written
from padless.tagging.formats.tagged import Tagged
from padless.tagging.formats.writers import sentences_in, tag_columns

ANSI_COLOURS = (31, 32, 33, 34, 35, 36)
LINE_BREAK_OR_CONTROL = re.compile(r"[\n-\x1f\x85\u2028\u2029]")


@dataclass
class ReadableText:
    """Writes a line for each sentence. Only the first entity column gets brackets."""

    has_entities: Sequence[bool]  # for each tag column
    colour: bool

    def lines(self, records: Iterable[Record]) -> Written:
        lines = (self._line(s, record) for record in records for s in sentences_in(record.tagged))
        return Written("".join(lines))

    def _line(self, sentence: Tagged, record: Record) -> str:
        words = [printable(token) for token in sentence.tokens]
        columns = tag_columns(sentence)
        bracketed_column = self.has_entities.index(True) if any(self.has_entities) else None
        for index, column in enumerate(columns):
            if index != bracketed_column:
                pairs = zip(words, column.tags, strict=True)
                words = [word + self._in_colour(f"/{tag}", tag) for word, tag in pairs]
        spaces = _spaces_before_tokens(sentence, record)
        if plain := [column for i, column in enumerate(columns) if i != bracketed_column]:
            # A space has to end a `/TAG`, except where the script changes, as before Japanese.
            for i, token in enumerate(sentence.tokens[1:], 1):
                if not (spaces[i] or (plain[-1].tags[i - 1].isascii() and _is_wide(token[0]))):
                    spaces[i] = " "
        if bracketed_column is not None:
            # Go backwards, because merging an entity's words shifts the indices of later words.
            for entity in reversed(columns[bracketed_column].entities):
                first, rest = entity.start, slice(entity.start + 1, entity.end)
                text = words[first] + "".join(map(str.__add__, spaces[rest], words[rest]))
                content = f"{text} {entity.type}".rstrip()
                words[first] = self._in_colour(f"[{content}]", entity.type)
                del words[rest], spaces[rest]
        return "".join(map(str.__add__, spaces, words)) + "\n"

    def _in_colour(self, text: str, label: str) -> str:
        code = ANSI_COLOURS[zlib.crc32(label.encode()) % len(ANSI_COLOURS)]
        return f"\x1b[{code}m{text}\x1b[0m" if self.colour else text


def _spaces_before_tokens(sentence: Tagged, record: Record) -> list[str]:
    """Return the whitespace before each token in the record's raw text. The default is a space."""
    if record.text is None or sentence.offsets is None:
        return ["", *[" "] * (len(sentence.tokens) - 1)]
    text, spaces = record.text, [""]
    for (_, previous_end), (next_start, _) in pairwise(sentence.offsets):
        start, end = previous_end - record.text_start, next_start - record.text_start
        space = text[start:end]
        if LINE_BREAK_OR_CONTROL.search(space):
            # A sentence gets one line. Chinese and Japanese are wrapped where there is no space.
            space = "" if _is_wide(text[start - 1]) and _is_wide(text[end]) else " "
        spaces.append(space)
    return spaces


def _is_wide(character: str) -> bool:
    return east_asian_width(character) in ("W", "F")
