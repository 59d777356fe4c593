"""Choosing the token column and the tag column: by option, else by name, else by content."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from padless.data.readers import clues
from padless.data.readers.reader import Reader, Request


@dataclass
class Columns:
    """The columns of a file's first rows. `names` are empty where there is no header."""

    request: Request
    line: int
    names: Sequence[str]
    cells: Sequence[Sequence[str]]

    def label(self, column: int) -> str:
        return f"{column + 1} ({self.names[column]})" if self.names[column] else str(column + 1)

    def chosen(self, option: str) -> int | None:
        """The column that the user named with `option`, if any."""
        wanted = getattr(self.request.options, option)
        if wanted is None:
            return None
        column = locate(wanted, self.names)
        if column is None:
            labels = ", ".join(map(self.label, range(min(len(self.names), 30))))
            cause = f"{option}={wanted} matches no column; the columns are {labels}"
            raise self.request.error(self.line, cause)
        return column

    def token(self) -> int:
        if (column := self.chosen("token_column")) is not None:
            return column
        options = self.request.options
        taken = [locate(options.tag_column, self.names), self.chosen("sentence_column")]
        free = [c for c, cells in enumerate(self.cells) if any(cells) and c not in taken]
        wordy = [c for c in free if not is_numbering(self.cells[c])]
        # "Sentence" names a column of sentence numbers as often as one of text.
        names = [
            name if c in wordy or (c in free and "sent" not in name.lower()) else ""
            for c, name in enumerate(self.names)
        ]
        if (column := clues.find_name(names, clues.TOKEN_NAMES)) is not None:
            return column
        if len(free) == 2 and not (len(self.cells[0]) > 2 and counts_up(self.cells[free[0]])):
            wordy = free  # a short file's tokens may well all be numbers
        # Some corpora put the tag first.
        untaglike = [c for c in wordy if not clues.are_known_tags(self.cells[c])]
        if len(self.cells[0]) < 3:
            untaglike = []
        return (untaglike or wordy or free or [0])[0]

    def tag(self, token: int, reader: Reader, ignored: Sequence[int] = ()) -> int | None:
        """The tag column. Tells `reader` what was understood, and what else was plausible."""
        plausible = [c for c in range(len(self.cells)) if c != token and c not in ignored]
        plausible = [c for c in plausible if self._may_hold_tags(c, token)]
        wanted = self.request.options.tag_column
        if wanted is None:
            tag = self._likeliest_tag(plausible, token)
        elif self.request.tagged:
            tag = self.chosen("tag_column")
        else:
            tag = locate(wanted, self.names)

        if self.request.tagged:
            if tag is None or (self.cells[tag] and set(self.cells[tag]) <= {"_"}):
                cause = "there are no tags; if a column has them, name it with tag_column="
                raise self.request.error(self.line, cause)
            if tag == token:
                cause = f"column {self.label(tag)} can't be both token_column and tag_column"
                raise self.request.error(self.line, cause)
            if wanted is None and (rivals := [self.label(c) for c in plausible if c != tag]):
                reader.notices.append(
                    f"tags are taken from column {self.label(tag)}, not {' or '.join(rivals[:9])}; "
                    "tag_column= chooses another"
                )
        reader.tag_index = None if tag == token else tag
        others = [self.label(c) for c in range(len(self.names)) if c not in (token, tag)]
        reader.details |= {
            "token column": self.label(token),
            "tag column": "none" if reader.tag_index is None else self.label(reader.tag_index),
            "other columns": ", ".join(others) or "none",
        }
        return tag if self.request.tagged else None

    def _may_hold_tags(self, column: int, token: int) -> bool:
        cells = self.cells[column]
        if clues.find_name([self.names[column]], clues.TAG_NAMES) is not None:
            return True
        if len(self.cells) == 2 and column > token:
            return True
        if set(cells) <= clues.PLACEHOLDERS or (column < token and is_numbering(cells)):
            return False
        scores = all(re.fullmatch(r"-?\d*\.\d+(e-?\d+)?", cell) for cell in cells)
        lemmas = sum(a.lower() == b.lower() for a, b in zip(cells, self.cells[token], strict=False))
        return not scores and (lemmas <= len(cells) / 2 or clues.are_known_tags(cells))

    def _likeliest_tag(self, plausible: list[int], token: int) -> int | None:
        named = clues.find_name([self.names[c] for c in plausible], clues.TAG_NAMES)
        known = [c for c in plausible if clues.are_known_tags(self.cells[c])]
        entities = [c for c in known if "entity" in map(clues.shape, self.cells[c])]
        if named is not None:
            return plausible[named]
        # After an index, further entity columns are inner layers (Universal NER, GermEval).
        # Otherwise the last column is the target (CoNLL-2003).
        if token > 0:
            unchunked = [c for c in entities if not {"B-NP", "I-NP"} & set(self.cells[c])]
            return next(iter(unchunked or entities or known or plausible[::-1]), None)
        return next(reversed(entities or plausible), None)


def locate(wanted: int | str | None, names: Sequence[str]) -> int | None:
    """The 0-based position of a column given by number or by name."""
    if isinstance(wanted, int):
        return (wanted - (wanted > 0)) % len(names) if abs(wanted) <= len(names) else None
    if wanted in names:
        return names.index(wanted)
    folded = [name.casefold() for name in names]
    return folded.index(wanted.casefold()) if wanted and wanted.casefold() in folded else None


def is_numbering(cells: Sequence[str]) -> bool:
    """Whether a column holds ids, such as 7, 2-3 or "Sentence: 7", or gaps under them."""
    return any(cells) and all(re.search(r"[0-9]$", cell) for cell in cells if cell)


def counts_up(cells: Sequence[str]) -> bool:
    """Whether a column numbers the rows, perhaps starting again with each sentence."""
    numbers = [int(cell) for cell in cells if re.fullmatch("[0-9]{1,9}", cell)]
    steps = [after == before + 1 for before, after in pairwise(numbers) if after > 1]
    return is_numbering(cells) and sum(steps) > 0.9 * len(steps)
