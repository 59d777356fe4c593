"""The predictions that a tagger returns: `Tagged` and `Entity`."""

from dataclasses import dataclass, field


@dataclass
class Entity:
    """A predicted entity: a span of tokens with a type and a probability.

    Args:
        type: The entity type without a prefix, such as "PER".
        start: The index of the first token in `Tagged.tokens`.
        end: The index after the last token, so that `tokens[start:end]` is the entity.
        text: The entity's words.
        score: The probability that exactly this span is an entity of this type.
        start_char: The offset of the first character in the raw text. None for tokenized input.
        end_char: The offset after the last character in the raw text. None for tokenized input.

    Example:
        >>> import padless
        >>> tokens = ["Visit", "New", "York"]
        >>> entity = padless.Entity(type="LOC", start=1, end=3, text="New York", score=0.98)
        >>> tokens[entity.start : entity.end]
        ['New', 'York']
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
    """A sentence or a document with its predicted tags, as `padless.Tagger` returns it.

    If the model predicts several tag columns, `tags`, `scores` and `entities` belong to the first.

    Args:
        tokens: The tokens.
        tags: The predicted tag of each token.
        scores: The probability of each token's predicted tag.
        entities: The entities that the tags mark, in order. Empty for tags such as parts of speech.
        offsets: For raw text, the `(start, end)` character offsets of each token. Otherwise None.
        sentences: For a document, the `(start, end)` token indices of each sentence. None if this
            is a single sentence.
        columns: If the model predicts several tag columns, a `Tagged` for each, by column name.
            Otherwise None.
        features: If the model reads feature columns, each column's value for each token, by column
            name. Otherwise None.

    Example:
        >>> import padless
        >>> module = padless.TaggingModule.for_data([(["Ada", "sings"], ["B-PER", "O"])])
        >>> tagger = padless.Tagger(module.blueprint, module.network)
        >>> (tagged,) = tagger.tag([["Ada", "sings"]])
        >>> tagged.tokens, len(tagged.tags), len(tagged.scores)
        (['Ada', 'sings'], 2, 2)
    """

    tokens: list[str]
    tags: list[str] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    entities: list[Entity] = field(default_factory=list)
    offsets: list[tuple[int, int]] | None = None
    sentences: list[tuple[int, int]] | None = None
    columns: dict[str, "Tagged"] | None = None
    features: dict[str, list[str]] | None = None
