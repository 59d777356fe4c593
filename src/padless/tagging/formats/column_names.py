"""Pairing columns by name. A number is a place in one file, so it names nothing in another."""

from collections.abc import Sequence

Places = list[int | None]  # for each of some columns: where it is among a model's


def is_number(column: object) -> bool:
    return str(column).lstrip("-").isdigit()


def output_name(column: object) -> str:
    """The name that `predict` gives it. Read back, a bare number would be taken for a place."""
    return f"column_{column}" if is_number(column) else str(column)


def match_by_name(known: Sequence[str], given: Sequence[str]) -> Places:
    places = {output_name(name).casefold(): place for place, name in enumerate(known)}
    return [places.get(name.casefold()) for name in given]


def match_columns(known: Sequence[str], given: Sequence[str]) -> list[int]:
    """For as many columns as are known: by name, and the rest in order."""
    places = match_by_name(known, given)
    left = (place for place in range(len(known)) if place not in places)
    return [next(left) if place is None else place for place in places]
