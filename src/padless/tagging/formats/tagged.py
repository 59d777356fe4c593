"""What a tagger answers."""

from dataclasses import dataclass, field


@dataclass
class Entity:
    """The tokens `start:end` of a `Tagged`. `score` is the probability of exactly this entity.

    In raw text, it is also the characters `start_char:end_char`.
    """

    type: str
    start: int
    end: int
    text: str
    score: float
    start_char: int | None = None
    end_char: int | None = None


@dataclass
class Tagged:
    """A tagged sentence or document. `scores` holds the probability of each token's tag.

    With several tag columns, these are the first one's, and `columns` has a `Tagged` for each.
    """

    tokens: list[str]
    tags: list[str] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    entities: list[Entity] = field(default_factory=list)
    offsets: list[tuple[int, int]] | None = None  # in raw text: each token's characters
    sentences: list[tuple[int, int]] | None = None  # in a document: each sentence's tokens
    columns: dict[str, "Tagged"] | None = None
    features: dict[str, list[str]] | None = None  # the feature columns, if the model reads any
