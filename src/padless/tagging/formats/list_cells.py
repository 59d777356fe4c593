"""A list in one cell, as JSON, Python or NumPy prints it."""

import ast
import json
import re
import warnings
from contextlib import suppress

STRING = r"""'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*\""""
ITEM_OR_REST = re.compile(rf"(?:np\.\w+\()?({STRING}|-?[0-9]+)\)?(?:[ ,\n]+|$)|(.+)", re.DOTALL)


def is_list(cell: str) -> bool:
    """Whether `cell` looks like a list of strings. A token may well look like [1]."""
    return bool(re.match(r"\[\s*(['\"]|np\.)", cell)) and cell.endswith("]")


def parse_list(cell: str) -> list[str]:
    """Raises ValueError for anything but a list of strings or whole numbers."""
    if not (cell.startswith("[") and cell.endswith("]")):
        raise ValueError(cell)
    # Not literal_eval on the whole cell: NumPy prints no commas, so it would join the strings.
    found = ITEM_OR_REST.findall(cell[1:-1].strip(" \n"))
    if any(rest for _, rest in found):
        raise ValueError(cell)
    items = [_unquote(item) for item, _ in found]
    "".join(items).encode()  # fails if an escape stood for half a character
    return items


def _unquote(item: str) -> str:
    if "\\" not in item:
        return item[1:-1] if item[0] in "'\"" else item
    with suppress(ValueError):
        return json.loads(item)
    with warnings.catch_warnings(), suppress(SyntaxError):
        warnings.simplefilter("ignore")  # Python keeps an unknown escape as it is, and warns
        return ast.literal_eval(item)
    raise ValueError(item)
