"""Formatting tables for the terminal, and escaping text for terminals, XML and CSV."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
FORMULA = re.compile(r"\s*[-=+@]")  # how a spreadsheet formula starts
# A run of digits can match in only one way, or a failing match would take quadratic time.
NUMBER = re.compile(r"\s*-?(\d*\.)?\d+([eE][-+]?\d+)?")


def table(rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Return the rows as text, with the first `left` columns left-aligned and the rest right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_display_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        aligned = []
        for column, cell in enumerate(row):
            padding = " " * (widths[column] - _display_width(cell))
            aligned.append(cell + padding if column < left else padding + cell)
        lines.append(("  " + "   ".join(aligned)).rstrip())
    return "\n".join(lines)


def printable(text: str) -> str:
    """Backslash-escape control characters, and the characters that XML or UTF-8 can't hold."""
    return UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], text)


def escape_formula(cell: str) -> str:
    """Prefix a CSV cell with `'` if a spreadsheet would otherwise run it as a formula."""
    return f"'{cell}" if FORMULA.match(cell) and not NUMBER.fullmatch(cell) else cell


def _display_width(text: str) -> int:
    """Return the width in terminal columns: a combining accent takes 0, and a CJK character 2."""
    visible = [char for char in text if not unicodedata.combining(char)]
    return len(visible) + sum(unicodedata.east_asian_width(char) in "WF" for char in visible)
