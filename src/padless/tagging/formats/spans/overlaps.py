"""Removing overlapping and nested entity spans, because a token can have only one tag."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from padless.tagging.formats.spans.offsets import Annotation
from padless.tagging.formats.tokenizers import CharSpan, trimmed


class Span(NamedTuple):
    """An entity at the characters `start:end` of its text."""

    start: int
    end: int
    type: str


def remove_overlaps(
    text: str, annotations: Sequence[Annotation], counts: Counter[str]
) -> list[Span]:
    """Return sorted spans that don't overlap. Of overlapping spans, the longest is kept.

    Each fragment of a discontinuous annotation becomes a span. What is dropped or split is added
    to `counts`.
    """
    spans = []
    for annotation in annotations:
        fragments = _merge_fragments(text, annotation.fragments)
        if not fragments:
            counts["empty"] += 1
        elif len(fragments) > 1:
            counts["discontinuous"] += 1
        spans += [Span(start, end, annotation.type.strip()) for start, end in fragments]

    unique = dict.fromkeys(spans)
    longest_first = sorted(unique, key=lambda span: (span.start - span.end, span.start))
    is_covered = bytearray(len(text) if spans else 0)  # one flag per character
    kept = []
    for span in longest_first:
        if any(is_covered[span.start : span.end]):
            counts["overlapping"] += 1
        else:
            is_covered[span.start : span.end] = b"\1" * (span.end - span.start)
            kept.append(span)
    counts["repeated"] += len(spans) - len(unique)
    return sorted(kept)


def _merge_fragments(text: str, fragments: Sequence[CharSpan]) -> list[CharSpan]:
    """Trim the fragments, drop empty ones, and merge those with only whitespace between them.

    Merging is needed because brat splits a mention at every line break.
    """
    merged: list[CharSpan] = []
    for start, end in sorted(trimmed(text, *fragment) for fragment in fragments):
        if start == end:
            continue
        if merged and not text[merged[-1][1] : start].strip():
            start, previous_end = merged.pop()
            end = max(end, previous_end)
        merged.append((start, end))
    return merged
