"""Sentences that a program holds. Tagged ones pass the same checks as those of a file."""

import json
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import starmap
from numbers import Integral
from pathlib import Path
from reprlib import repr as brief
from typing import Any

from padless.errors import DataError
from padless.formats.options import ReadOptions
from padless.formats.reader import Reader, Request, Sentence

KEPT = ".sentences.jsonl"  # how the name ends of a run's copy of such sentences


class InMemory(Reader):
    """`name` stands in errors where a file's would. Unless `tagged`, tokens alone will do."""

    format = "memory"

    def __init__(self, name: str, options: ReadOptions, tagged: bool = True) -> None:
        super().__init__(Request(Path(name), options, tagged))

    def sentences(self, items: Iterable[Any]) -> Iterator[Sentence]:
        """Each item is a `Sentence`, or a pair of tokens and tags."""
        for index, item in enumerate(items):
            try:
                yield self.sentence(*self._lists(item), [index + 1])
            except DataError as error:
                cause = f"sentence {index + 1} (index {index}): {error.cause}"
                raise self.request.error(None, cause) from None

    def parse(self, text: str, line: int = 1) -> Iterator[Sentence]:
        """Read back what `as_kept` wrote."""
        try:
            records = [json.loads(row) for row in text.splitlines()]
            return self.sentences([(record["tokens"], record["tags"]) for record in records])
        except (ValueError, LookupError, TypeError) as error:
            raise self.request.error(None, f"this file is damaged: {error}") from error

    def _lists(self, item: Any) -> tuple[list[str], list[str] | None]:
        parts = [item.tokens, item.tags] if isinstance(item, Sentence) else _listed(item)
        if parts and not self.request.tagged and isinstance(parts[0], str):
            parts = [parts, None]
        if parts is None or len(parts) != 2 or (tokens := _listed(parts[0])) is None:
            raise self.request.error(None, "expected a list of tokens and a list of tags")
        tags = _listed(parts[1])
        if tags is None and (self.request.tagged or parts[1] is not None):
            raise self.request.error(None, "it has no list of tags")
        odd = [token for token in tokens if not isinstance(token, str)]
        odd += [tag for tag in tags or () if not isinstance(tag, str | Integral)]
        if odd:
            raise self.request.error(None, f"{odd[0]!r} is not a string")
        return list(map(str, tokens)), None if tags is None else list(map(str, tags))


def as_kept(sentences: Iterable[Sentence]) -> str:
    return "".join(json.dumps({"tokens": s.tokens, "tags": s.tags}) + "\n" for s in sentences)


def _listed(value: Any) -> list | None:
    in_order = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set)
    return list(value) if in_order else None


def tokens_of(sentences: Iterable[Any]) -> Iterator[list[str]]:
    """What a tagger is handed: lists of tokens, or things that have them as `tokens`."""
    for index, item in enumerate(sentences):
        tokens = item.copy() if type(item) is list else _tokens_in(item)
        if tokens is None:
            advice = "; for raw text, use tag_text" if isinstance(item, str) else ""
            raise TypeError(f"sentences[{index}] is {brief(item)}, not a list of tokens{advice}")
        for position, token in enumerate(tokens):
            if not isinstance(token, str):
                raise TypeError(f"sentences[{index}][{position}] is {brief(token)}, not a string")
        yield tokens


def _tokens_in(item: Any) -> list | None:
    is_record = isinstance(item, Mapping)
    return _listed(item.get("tokens") if is_record else getattr(item, "tokens", item))


def lines_of(text: str | Iterable[str]) -> Iterator[str]:
    """Lines that each have a line end, or else two words would run together."""
    if isinstance(text, Mapping) or hasattr(text, "columns"):  # a loop would give its keys
        raise TypeError(f"expected lines of text, not a {type(text).__name__}")
    for index, line in enumerate(text.splitlines(True) if isinstance(text, str) else text):
        if not isinstance(line, str):
            raise TypeError(f"lines[{index}] is {brief(line)}, not a string")
        yield line if line[-1:].splitlines() == [""] else line + "\n"


def texts_of(texts: Iterable[Any]) -> Iterator[str]:
    """An empty cell is an empty text, though pandas makes it NaN and a database None."""
    if isinstance(texts, str | bytes | Mapping) or hasattr(texts, "columns"):
        raise TypeError(f"expected several texts, not one {type(texts).__name__}")

    def checked(index: int, text: Any) -> str:
        if not isinstance(text, str) and repr(text) not in ("None", "nan", "<NA>"):
            raise TypeError(f"texts[{index}] is {brief(text)}, not a string")
        return text if isinstance(text, str) else ""

    return starmap(checked, enumerate(texts))
