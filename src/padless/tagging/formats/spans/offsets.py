"""Validating an annotation's offsets, and converting them from UTF-16 units to characters.

Python counts characters, but tools written in JavaScript or Java count UTF-16 code units, in which
most emoji take two.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from reprlib import repr as brief
from typing import NamedTuple

from padless.tagging.formats.tokenizers import CharSpan, trimmed

TWO_UNIT_CHARACTER = re.compile("[\U00010000-\U0010ffff]")  # takes two UTF-16 code units
INSIDE_WORD = re.compile(r"(?<=\w)\w")  # matches at an offset between two word characters


class Annotation(NamedTuple):
    """An entity as its file gives it."""

    fragments: Sequence[CharSpan]  # (start, end) offsets; a discontinuous entity has several
    type: str
    mention: str | None  # the entity's text, if the file gives that as well as the offsets
    line: int
    record: str  # how an error names the annotation's source, such as "document 7" or "T3"


class OffsetError(Exception):
    """The offsets of the annotation `args[0]` don't fit its text, for the reason `args[1]`."""


def to_character_offsets(
    text: str, annotations: Sequence[Annotation], unit: str | None, counts: Counter[str]
) -> list[Annotation]:
    """Return `annotations` with offsets that count characters, or raise OffsetError.

    If `unit` is None, it is detected: the offsets must match the given mentions or, without
    mentions, lie at word boundaries. A text that is detected as UTF-16 is added to `counts`.
    """
    candidates = {}  # the converted annotations, for each unit in which all of them fit the text
    errors = []
    for name, positions in _offset_tables(text, annotations, unit):
        try:
            candidates[name] = [_convert(annotation, text, positions) for annotation in annotations]
        except OffsetError as error:
            errors.append(error)
    if not candidates:
        raise errors[0]
    if len(candidates) > 1 and candidates["characters"] != candidates["utf-16"]:
        pairs = zip(candidates["characters"], candidates["utf-16"], strict=True)
        as_characters, as_utf16 = next((a, b) for a, b in pairs if a != b)
        if as_characters.mention is None:
            candidates = {
                name: converted
                for name, converted in candidates.items()
                if _are_at_word_boundaries(text, converted)
            }
            if len(candidates) != 1:
                raise OffsetError(
                    as_characters,
                    "the offsets are ambiguous after an emoji or a similar character, and may mean "
                    f"{brief(_covered_text(text, as_characters))} or "
                    f"{brief(_covered_text(text, as_utf16))}; set offset_unit=characters for the "
                    "first, or offset_unit=utf-16 for the second",
                )
    name, converted = next(iter(candidates.items()))
    if name == "utf-16" and unit is None:
        counts["utf-16"] += 1
    return converted


def _offset_tables(
    text: str, annotations: Sequence[Annotation], unit: str | None
) -> Iterator[tuple[str, Sequence[int | None]]]:
    """Yield each unit worth trying, with a table from offsets in that unit to character offsets.

    A table has None for an offset in the middle of a character.
    """
    if unit != "utf-16":
        yield "characters", range(len(text) + 1)
    if unit == "utf-16" or (unit is None and annotations and TWO_UNIT_CHARACTER.search(text)):
        two_units = {match.start() for match in TWO_UNIT_CHARACTER.finditer(text)}
        entries = ([i, None] if i in two_units else [i] for i in range(len(text) + 1))
        yield "utf-16", [position for entry in entries for position in entry]


def _convert(annotation: Annotation, text: str, positions: Sequence[int | None]) -> Annotation:
    """Map the offsets through the table `positions`. Raise OffsetError if they don't fit `text`."""
    fragments = []
    for start, end in annotation.fragments:
        offsets = f"the offsets {start} to {end}"
        if not 0 <= start <= end:
            raise OffsetError(annotation, f"{offsets} must satisfy 0 <= start <= end")
        if end >= len(positions):
            cause = f"{offsets} lie past the text, which ends at {len(positions) - 1}"
            raise OffsetError(annotation, cause)
        start_char, end_char = positions[start], positions[end]
        if start_char is None or end_char is None:
            cause = f"{offsets} cut a character in two when they are read as UTF-16 code units"
            raise OffsetError(annotation, cause)
        fragments.append((start_char, end_char))
    converted = annotation._replace(fragments=fragments)
    mention = annotation.mention
    if mention is not None:
        covered = _covered_text(text, converted)
        if not _matches_mention(covered, mention):
            cause = f"{offsets} hold {brief(covered)}, but the mention is given as {brief(mention)}"
            if text[fragments[0][0] : fragments[-1][1] + 1] == mention:
                cause += ". End offsets must be exclusive, as in text[start:end], so add 1 to each"
            raise OffsetError(annotation, cause)
    return converted


def _covered_text(text: str, annotation: Annotation) -> str:
    return " ".join(text[start:end] for start, end in annotation.fragments)


def _matches_mention(covered: str, mention: str) -> bool:
    """Compare word by word. Label Studio writes a line break as a backslash and an n."""
    return covered.split() in (mention.split(), mention.replace("\\n", " ").split())


def _are_at_word_boundaries(text: str, annotations: Sequence[Annotation]) -> bool:
    """Return whether no fragment is empty, or starts or ends inside a word."""
    fragments = [trimmed(text, *span) for item in annotations for span in item.fragments]
    return all(
        start < end and not (INSIDE_WORD.match(text, start) or INSIDE_WORD.match(text, end))
        for start, end in fragments
    )
