"""Spans that are labelled with tags, as when each word was marked B-LOC or I-LOC in a tool."""

import re
from collections.abc import Collection, Iterable

from padless.tagging.formats.spans.overlaps import Span

PREFIXED_LABEL = re.compile(r"([BIESLUM])[-_](.+)")


def are_tags(labels: Collection[str]) -> bool:
    """Guess whether a file's distinct span labels are tags like B-LOC, and not types like B-cell.

    Every label needs a prefix, and some type needs both B and another prefix. Failing that, all
    prefixes must be B- or I-, and a lone label must be like B-LOC: a B, in upper case.
    """
    names = [label for label in labels if label != "O"]
    matches = [match for match in map(PREFIXED_LABEL.fullmatch, names) if match]
    if not names or len(matches) < len(names):
        return False
    begin_types = {match[2] for match in matches if match[1] == "B"}
    if any(match[1] != "B" and match[2] in begin_types for match in matches):
        return True
    are_bio = all(name.startswith(("B-", "I-")) for name in names)
    return are_bio and (len(names) > 1 or (bool(begin_types) and names[0].isupper()))


def join_tagged_spans(text: str, spans: Iterable[Span]) -> list[Span]:
    """Turn sorted spans that are labelled with tags into entities: B-LOC I-LOC becomes one LOC.

    A span continues an entity only if there is nothing but whitespace between the two.
    """
    entities: list[Span] = []
    is_open = False  # True if the next span may continue the last entity
    for span in spans:
        if span.type == "O":
            continue
        match = PREFIXED_LABEL.fullmatch(span.type)
        prefix, entity_type = match.groups() if match else ("S", span.type)
        start = span.start
        may_continue = is_open and prefix in "IMEL" and entities[-1].type == entity_type
        if may_continue and not text[entities[-1].end : start].strip():
            start = entities.pop().start
        entities.append(Span(start, span.end, entity_type))
        is_open = prefix in "BIM"
    return entities
