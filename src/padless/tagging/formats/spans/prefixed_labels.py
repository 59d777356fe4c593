"""Spans that are labelled with tags, as when each word was marked B-LOC or I-LOC in a tool."""

import re
from collections.abc import Collection, Iterable

from padless.tagging.formats.spans.overlaps import Span

PREFIXED_LABEL = re.compile(r"([BIESLUM])[-_](.+)")


def are_tags(labels: Collection[str]) -> bool:
    """Guess whether a file's distinct span labels are tags like B-LOC, and not types like B-cell.

    Every label needs a prefix. Types such as "B-cell" and "E-mail" have one by chance, so a label
    with B must also be in upper case, or not be the only one, or have its type in another label.
    """
    matches = [PREFIXED_LABEL.fullmatch(label) for label in labels if label != "O"]
    prefixed = [match for match in matches if match]
    begin_types = [match[2] for match in prefixed if match[1] == "B"]
    if len(prefixed) < len(matches) or not begin_types:
        return False
    is_continued = any(match[1] != "B" and match[2] in begin_types for match in prefixed)
    return is_continued or len(begin_types) > 1 or begin_types[0].isupper()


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
