"""Offsets as a file has them, checked against the text. Tools count in different ways."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from reprlib import repr as brief
from typing import NamedTuple

from padless.tagging.formats.tokenizers import Place, trimmed

WIDE = re.compile("[\U00010000-\U0010ffff]")  # JavaScript and Java count each of these twice
IN_A_WORD = re.compile(r"(?<=\w)\w")


class Annotation(NamedTuple):
    """An entity as its file gives it. One that is discontinuous has several `places`."""

    places: Sequence[Place]
    type: str
    quote: str | None  # the mention, if the file repeats it
    line: int
    record: str  # what to call it in an error


class OffsetError(Exception):
    """The mark `args[0]` doesn't fit its text, for the reason `args[1]`."""


def to_character_offsets(
    text: str, marks: Sequence[Annotation], unit: str | None, counts: Counter[str]
) -> list[Annotation]:
    """With no `unit`, the quoted mentions decide it, or else the edges of the words."""
    fitting, misfits = {}, []
    for name, positions in _ways_to_count(text, marks, unit):
        try:
            fitting[name] = [_converted(mark, text, positions) for mark in marks]
        except OffsetError as misfit:
            misfits.append(misfit)
    if not fitting:
        raise misfits[0]
    if len(fitting) > 1 and fitting["characters"] != fitting["utf-16"]:
        pairs = zip(fitting["characters"], fitting["utf-16"], strict=True)
        a, b = next((a, b) for a, b in pairs if a != b)
        if a.quote is None:
            fitting = {name: way for name, way in fitting.items() if _are_words(text, way)}
            if len(fitting) != 1:
                raise OffsetError(
                    a,
                    f"after an emoji or the like, the offsets may mean {brief(_cut(text, a))} or "
                    f"{brief(_cut(text, b))}; set offset_unit=characters for the first, or "
                    "offset_unit=utf-16 for the second",
                )
    name, found = next(iter(fitting.items()))
    counts["utf-16"] += name == "utf-16" and unit is None
    return found


def _ways_to_count(
    text: str, marks: Sequence[Annotation], unit: str | None
) -> Iterator[tuple[str, Sequence[int | None]]]:
    """Each has the character at which every offset points, or None inside one."""
    if unit != "utf-16":
        yield "characters", range(len(text) + 1)
    if unit == "utf-16" or (unit is None and marks and WIDE.search(text)):
        twice = {match.start() for match in WIDE.finditer(text)}
        units = ([at, None] if at in twice else [at] for at in range(len(text) + 1))
        yield "utf-16", [position for unit in units for position in unit]


def _converted(mark: Annotation, text: str, positions: Sequence[int | None]) -> Annotation:
    places = []
    for start, end in mark.places:
        offsets = f"the offsets {start} to {end}"
        if not 0 <= start <= end:
            raise OffsetError(mark, f"{offsets} must be a start from 0, and an end after it")
        if end >= len(positions):
            raise OffsetError(
                mark, f"{offsets} lie past the text, which ends at {len(positions) - 1}"
            )
        first, last = positions[start], positions[end]
        if first is None or last is None:
            raise OffsetError(mark, f"{offsets} cut a character in two, as UTF-16 counts")
        places.append((first, last))
    found = mark._replace(places=places)
    if mark.quote is not None and not _agree(mention := _cut(text, found), mark.quote):
        cause = f"{offsets} hold {brief(mention)}, but the mention is given as {brief(mark.quote)}"
        if text[places[0][0] : places[-1][1] + 1] == mark.quote:
            cause += ". An end must lie after the last character, so add 1 to each"
        raise OffsetError(mark, cause)
    return found


def _cut(text: str, mark: Annotation) -> str:
    return " ".join(text[start:end] for start, end in mark.places)


def _agree(mention: str, quote: str) -> bool:
    """Spaces may differ, and Label Studio quotes a line end as a backslash and an n."""
    return mention.split() in (quote.split(), quote.replace("\\n", " ").split())


def _are_words(text: str, marks: Sequence[Annotation]) -> bool:
    places = [trimmed(text, *place) for mark in marks for place in mark.places]
    return all(
        a < b and not (IN_A_WORD.match(text, a) or IN_A_WORD.match(text, b)) for a, b in places
    )
