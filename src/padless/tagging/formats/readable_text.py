"""Writing predictions for people to read: `[New York LOC]` for entities, or else `word/TAG`."""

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
        # In `word/TAG`, a space has to end the tag. Brackets fit into the text as it was written.
        has_only_brackets = list(self.has_entities) == [True]
        spaces = _spaces_before_tokens(sentence, record if has_only_brackets else None)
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


def _spaces_before_tokens(sentence: Tagged, record: Record | None) -> list[str]:
    """Return the whitespace before each token in the record's raw text. The default is a space."""
    if record is None or record.text is None or sentence.offsets is None:
        return ["", *[" "] * (len(sentence.tokens) - 1)]
    text, spaces = record.text, [""]
    for (_, previous_end), (next_start, _) in pairwise(sentence.offsets):
        start, end = previous_end - record.text_start, next_start - record.text_start
        space = text[start:end]
        if space and space.splitlines() != [space]:
            # A sentence gets one line. Chinese and Japanese are wrapped where there is no space.
            is_wide = all(east_asian_width(text[i]) in "WF" for i in (start - 1, end))
            space = "" if is_wide else " "
        spaces.append(space)
    return spaces
