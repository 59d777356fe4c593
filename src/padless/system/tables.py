"""Tables for the terminal, and text that is safe in their cells."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
FORMULA, NUMBER = re.compile(r"\s*[-=+@]"), re.compile(r"\s*-?\d*\.?\d+([eE][-+]?\d+)?")


def table(rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Align the first `left` columns to the left, and the others to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        line = (cell + gaps[i] if i < left else gaps[i] + cell for i, cell in enumerate(row))
        lines.append(("  " + "   ".join(line)).rstrip())
    return "\n".join(lines)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey, or that XML or UTF-8 can't hold."""
    return UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], text)


def escape_formula(cell: str) -> str:
    """For CSV: a spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if FORMULA.match(cell) and not NUMBER.fullmatch(cell) else cell


def _width(text: str) -> int:
    shown = [c for c in text if not unicodedata.combining(c)]
    return len(shown) + sum(unicodedata.east_asian_width(c) in "WF" for c in shown)
