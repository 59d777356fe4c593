"""Where predicted entities differ from the gold ones, sorted into four kinds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

KINDS = ("missed", "spurious", "wrong_type", "wrong_edges")


class Mention(NamedTuple):
    """The tokens `start:end` of a corpus. One with a `text` has edges that are no token's."""

    start: int
    end: int
    type: str
    text: str | None = None


@dataclass
class Mistake:
    """Entities that overlap are one mistake, so no entity is part of two."""

    start: int
    end: int
    gold: list[Mention]
    predicted: list[Mention]

    @property
    def kind(self) -> str:
        if not (self.gold and self.predicted):
            return "missed" if self.gold else "spurious"
        edges = [[(m.start, m.end, m.text) for m in side] for side in (self.gold, self.predicted)]
        return "wrong_type" if edges[0] == edges[1] else "wrong_edges"


def find_mistakes(gold: Sequence[Mention], predicted: Sequence[Mention]) -> Iterator[Mistake]:
    right, wanted = {*gold} & {*predicted}, set(gold)
    current = None
    for mention in sorted((m for m in [*gold, *predicted] if m not in right), key=lambda m: m[:2]):
        if current is None or mention.start >= current.end:
            yield from filter(None, [current])
            current = Mistake(mention.start, mention.end, [], [])
        current.end = max(current.end, mention.end)
        (current.gold if mention in wanted else current.predicted).append(mention)
    yield from filter(None, [current])
