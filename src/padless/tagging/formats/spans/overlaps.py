"""A token has one tag, so a text's spans must lie side by side."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from padless.tagging.formats.spans.offsets import Annotation
from padless.tagging.formats.tokenizers import Place, trimmed


class Span(NamedTuple):
    start: int
    end: int
    type: str


def remove_overlaps(text: str, marks: Sequence[Annotation], counts: Counter[str]) -> list[Span]:
    """Each piece of a mark is an entity. Of those that overlap, the longest stays."""
    spans = []
    for mark in marks:
        pieces = _pieces(text, mark.places)
        counts["empty"] += not pieces
        counts["discontinuous"] += len(pieces) > 1
        spans += [Span(start, end, mark.type.strip()) for start, end in pieces]

    kept, taken = [], bytearray(len(text) if spans else 0)
    for span in sorted(dict.fromkeys(spans), key=lambda span: (span.start - span.end, span.start)):
        if any(taken[span.start : span.end]):
            counts["overlapping"] += 1
        else:
            taken[span.start : span.end] = b"\1" * (span.end - span.start)
            kept.append(span)
    counts["repeated"] += len(spans) - len(set(spans))
    return sorted(kept)


def _pieces(text: str, places: Sequence[Place]) -> list[Place]:
    """brat cuts a mention at each line end, so places with only spaces between them are one."""
    pieces: list[Place] = []
    for start, end in sorted(trimmed(text, *place) for place in places):
        if start == end:
            continue
        if pieces and not text[pieces[-1][1] : start].strip():
            start, end = pieces[-1][0], max(end, pieces.pop()[1])
        pieces.append((start, end))
    return pieces
