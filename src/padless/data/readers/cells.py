"""Lines to rows of cells, and a cell to the list that it holds."""

import ast
import csv
import io
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from padless.data.readers.reader import words

QUOTED = r"""'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*\""""
LIST_ITEM = re.compile(rf"(?:np\.\w+\()?({QUOTED}|-?[0-9]+)\)?(?:[ ,\n]+|$)|(.)", re.DOTALL)


class QuoteError(Exception):
    """Broken quoting in the row that starts on line `args[0]`."""


@dataclass(frozen=True)
class Dialect:
    """How a line is cut into cells. The separator " " stands for any run of spaces and tabs."""

    separator: str
    quoted: bool = False
    squeezed: bool = False  # doubled separators count as one

    def rows(
        self, text: str, line: int = 1, strict: bool = True
    ) -> Iterator[tuple[int, list[str]]]:
        """Each row, with the line that it starts on."""
        if self.quoted and '"' in text:
            return self._csv_rows(text, line, strict)
        lines = text.removesuffix("\n").split("\n")
        if self.separator == " ":
            return enumerate(map(words, lines), line)
        rows = (content.split(self.separator) for content in lines)
        if self.squeezed:
            rows = ([cell for cell in row if cell.strip(" ")] for row in rows)
        return enumerate(rows, line)

    def rows_backwards(self, text: str) -> Iterator[tuple[int, list[str]]]:
        """The complete rows from the last to the first, each with the number of lines above."""
        lines = text.split("\n")[:-1]
        ends: range | list[int] = range(len(lines), -1, -1)
        if self.quoted and '"' in text:
            # Only a parse from the top can tell which line ends are inside quotes.
            reader = self._csv_reader(text[: text.rfind("\n") + 1], strict=False)
            ends = [0, *(reader.line_num for _ in reader)][-2::-1]
        for end, start in pairwise(ends):
            _, row = next(self.rows("\n".join(lines[start:end]), strict=False))
            yield start, row

    def _csv_reader(self, text: str, strict: bool):  # type: ignore[no-untyped-def]  # noqa: ANN202
        if csv.field_size_limit() < len(text):
            csv.field_size_limit(len(text))  # our own limits apply instead
        file = io.StringIO(text)
        return csv.reader(file, delimiter=self.separator, skipinitialspace=True, strict=strict)

    def _csv_rows(self, text: str, line: int, strict: bool) -> Iterator[tuple[int, list[str]]]:
        reader, start = self._csv_reader(text, strict), line
        try:
            for row in reader:
                yield start, row
                start = line + reader.line_num
        except csv.Error:
            raise QuoteError(start) from None


def is_list(cell: str) -> bool:
    return bool(re.match(r"\[\s*(['\"0-9]|-[0-9]|np\.)", cell)) and cell.endswith("]")


def parse_list(cell: str) -> list[str]:
    """The items of a list as JSON, Python or NumPy prints it. Raises ValueError for other text."""
    if not (cell.startswith("[") and cell.endswith("]")):
        raise ValueError(cell)
    # Not literal_eval on the whole cell: NumPy prints no commas, so it would join the strings.
    items = LIST_ITEM.findall(cell[1:-1].strip(" \n"))
    if any(stray for _, stray in items):
        raise ValueError(cell)
    return [_unquote(item) for item, _ in items]


def _unquote(item: str) -> str:
    if "\\" not in item:
        return item[1:-1] if item[0] in "'\"" else item
    with suppress(ValueError):
        return json.loads(item)
    with warnings.catch_warnings(), suppress(SyntaxError):
        warnings.simplefilter("ignore")  # Python keeps an unknown escape as it is, and warns
        return ast.literal_eval(item)
    raise ValueError(item)
