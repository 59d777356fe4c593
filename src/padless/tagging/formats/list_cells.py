"""Parsing a table cell that holds a list, as JSON, Python or NumPy prints it."""

import ast
import json
import re
import warnings
from contextlib import suppress

STRING = r"""'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*\""""
# Group 1 is one string or integer, perhaps inside `np.str_(...)`. Group 2 is any unparsable rest.
ITEM_OR_REST = re.compile(rf"(?:np\.\w+\()?({STRING}|-?[0-9]+)\)?(?:[ ,\n]+|$)|(.+)", re.DOTALL)


def is_list(cell: str) -> bool:
    """Return whether `cell` looks like a list of strings. `[1]` doesn't, as it may be a token."""
    return bool(re.match(r"\[\s*(['\"]|np\.)", cell)) and cell.endswith("]")


def parse_list(cell: str) -> list[str]:
    """Return the items as strings. Raise ValueError unless they are strings or whole numbers."""
    if not (cell.startswith("[") and cell.endswith("]")):
        raise ValueError(cell)
    # `ast.literal_eval(cell)` would concatenate NumPy's strings, which have no commas between them.
    matches = ITEM_OR_REST.findall(cell[1:-1].strip(" \n"))
    if any(rest for _, rest in matches):
        raise ValueError(cell)
    items = [_unquote(item) for item, _ in matches]
    "".join(items).encode()  # raises a ValueError if an escape gave a lone surrogate
    return items


def _unquote(item: str) -> str:
    """Remove an item's quotes, and resolve its JSON or Python escapes."""
    if "\\" not in item:
        return item[1:-1] if item[0] in "'\"" else item
    with suppress(ValueError):
        return json.loads(item)
    with warnings.catch_warnings(), suppress(SyntaxError):
        warnings.simplefilter("ignore")  # Python keeps an unknown escape as it is, and warns
        return ast.literal_eval(item)
    raise ValueError(item)
