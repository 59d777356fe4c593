"""Matching a file's tag or feature columns with a model's columns, by name.

A column number is only a position in one file, so it can't identify a column in another file.
"""

from collections.abc import Sequence

# For each column in a list, its index among a model's columns, or None if it has no match.
ColumnIndices = list[int | None]


def is_number(column: object) -> bool:
    """Return whether a column is given by its number rather than by a name."""
    return str(column).lstrip("-").isdigit()


def output_name(column: object) -> str:
    """Return the name under which `predict` writes a column: `xpos` -> `xpos`, `3` -> `column_3`.

    A bare number would be taken for a position when the output is read back.
    """
    return f"column_{column}" if is_number(column) else str(column)


def match_by_name(model_columns: Sequence[str], names: Sequence[str]) -> ColumnIndices:
    """Return the index of each of `names` in `model_columns`, or None. Case is ignored."""
    indices = {output_name(name).casefold(): index for index, name in enumerate(model_columns)}
    return [indices.get(name.casefold()) for name in names]


def match_columns(model_columns: Sequence[str], names: Sequence[str]) -> list[int]:
    """Return an index in `model_columns` for each of `names`, which must be equally many.

    Columns are matched by name where possible, and the remaining ones are paired in order.
    """
    indices = match_by_name(model_columns, names)
    unmatched = (index for index in range(len(model_columns)) if index not in indices)
    return [next(unmatched) if index is None else index for index in indices]
