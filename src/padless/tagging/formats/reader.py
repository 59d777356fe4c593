"""What all readers share: the sentence, and the checks that each one passes."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path
from reprlib import repr as brief
from typing import NamedTuple

from padless.errors import DataError
from padless.tagging.formats.guess.heuristics import is_known_tag
from padless.tagging.formats.options import ReadOptions

RowGroup = tuple[list[list[str]], list[int]]
SEVERAL_TAGS = re.compile(r"(O|[BIESLUM]-[^,;|/]+)([,;|/ ] ?(O|[BIESLUM]-[^,;|/ ]+))+")


class MisalignedSpan(NamedTuple):
    """An entity that tags can't give: it begins or ends inside the tokens `start:end`, or it spans
    two sentences."""

    start: int
    end: int
    type: str
    text: str


class RawTokenization(NamedTuple):
    """A sentence as raw text is split, with no help from its entities. It may then be several."""

    tokens: list[str]
    tags: list[str]  # with O for what is lost
    bounds: list[int]  # [sentences + 1]
    lost: list[MisalignedSpan]


@dataclass
class Sentence:
    """Tokens and tags as the file spells them. `line` is that of the first token.

    In a text with spans, `line` is the text's, and `offsets` has each token's characters in it.
    `columns` has the feature columns by name and, if there are several, the tag columns.
    `document` names the sentence's document. Without one, it is in that of the sentence before.
    """

    tokens: list[str]
    tags: list[str] | None = None
    line: int = field(default=1, compare=False)
    offsets: list[tuple[int, int]] | None = field(default=None, compare=False, repr=False)
    unaided: RawTokenization | None = field(
        default=None, compare=False, repr=False
    )  # if that differs
    columns: dict[str, list[str]] | None = None
    document: str | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class ReadRequest:
    """Which file to read, and how."""

    path: Path
    options: ReadOptions
    tagged: bool
    texts: bool = False  # whether a field or a column of text is a document, as in `predict`
    named: Sequence[int | str] = ()  # the columns that other readers of this file take
    is_further: bool = False  # whether this reader is one of those, after the first

    @property
    def tag_column(self) -> int | str | None:
        """A reader takes one. For several, `multi_column.py` has a reader each."""
        return next(iter(self.options.tag_columns), None)

    def may_lack_tags(self, tokens: int) -> bool:
        """In a few tokens, a further column such as FEATS may well have nothing but `_`."""
        return self.is_further and tokens < 100

    def error(self, line: int | None, cause: str) -> DataError:
        return DataError(self.path, line, cause)

    def no_sentences(self) -> DataError:
        return self.error(None, "there are no sentences in this file")

    def past_limit(self, line: int, what: str, option: str) -> DataError:
        limit = getattr(self.options, option)
        return self.error(line, f"{what} than {option}={limit}; raise it if that is intended")


@dataclass
class ColumnChoice:
    """The tag column, counted from 0, and what to tell the user about the columns."""

    tag: int | None
    details: dict[str, str]
    notices: list[str]


class Reader(ABC):
    """Parses one form. A reader is set up from the start of a file, and is small and picklable."""

    format: str
    skipped_lines = 0  # a header, and whatever stands above it
    tag_index: int | None = None  # set even if the tags are not wanted
    key: str | None = None  # if the tag is only part of that column
    reads_for_itself = False  # so `parse` is called once, and is handed no text

    def __init__(self, request: ReadRequest) -> None:
        self.request = request
        self.options = request.options
        self.details: dict[str, str] = {}
        self.notices: list[str] = []
        self.counts: Counter[str] = Counter()  # of what `files.REMARKS` lists
        self._tags: dict[str, str] = {}  # each distinct tag is checked once
        self.openings: deque[int] = deque()  # lines that open a document, ahead of its sentences

    def fresh(self) -> "Reader":
        """A copy for one piece, in whichever process that is parsed."""
        reader = copy(self)
        reader.counts, reader.openings = Counter(), deque()
        return reader

    def adopt(self, choice: ColumnChoice) -> None:
        self.tag_index = choice.tag
        self.details |= choice.details
        self.notices += choice.notices

    @abstractmethod
    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        """The sentences in `text`, which starts on `line`."""

    def split(self, text: str, line: int) -> tuple[str, str]:
        """Cut `text` into whole sentences and the rest. Here, each line is a sentence."""
        end = text.rfind("\n") + 1
        return text[:end], text[end:]

    def refuse_if_endless(self, text: str, line: int) -> None:
        """Parse a sentence of very many lines now, rather than hold a whole file to refuse it."""
        if text.count("\n") > self.options.max_sentence_length:
            list(self.parse(text[: text.rfind("\n") + 1], line))

    def too_many_tokens(self, line: int) -> DataError:
        return self.request.past_limit(line, "a sentence has more tokens", "max_sentence_length")

    def sentence(
        self,
        tokens: list[str],
        tags: list[str] | None,
        lines: Sequence[int],
        document: str | None = None,
    ) -> Sentence:
        """Check a sentence. `lines` has the line of each token, or one line for all."""

        def line_of(position: int) -> int:
            return lines[min(position, len(lines) - 1)]

        if len(tokens) > self.options.max_sentence_length:
            raise self.too_many_tokens(lines[0])
        if tags is not None and len(tags) != len(tokens):
            raise self.request.error(lines[0], f"{len(tokens)} tokens but {len(tags)} tags")
        if not tokens:
            raise self.request.error(lines[0], "a sentence has no tokens")
        if "" in tokens:
            raise self.request.error(line_of(tokens.index("")), "a token is empty")
        longest = max(tokens, key=len)
        if len(longest) > self.options.max_token_length:
            line = line_of(tokens.index(longest))
            raise self.request.past_limit(line, "a token is longer", "max_token_length")
        while self.openings and self.openings[0] < lines[0]:
            opening = self.openings.popleft()
            document = document or f"{self.request.path}:{opening}"
        if tags is None:
            return Sentence(tokens, None, lines[0], document=document or None)

        if not self._tags.keys() >= set(tags):
            for position, tag in enumerate(tags):
                if tag not in self._tags:
                    self._tags[tag] = self._checked_tag(tag, tokens[position], line_of(position))
        checked = [self._tags[tag] for tag in tags]
        return Sentence(tokens, checked, lines[0], document=document or None)

    def _checked_tag(self, tag: str, token: str, line: int) -> str:
        tag, names = tag.strip(" \t"), self.options.tag_names
        if len(tag) > self.options.max_token_length:
            raise self.request.past_limit(line, "a tag is longer", "max_token_length")
        number = re.fullmatch(r"([0-9]{1,9})(\.0)?", tag)  # pandas turns 5 into 5.0
        if not tag:
            fault = "has no tag"
        elif not tag.isprintable():
            fault = f"has an invisible character in its tag {brief(tag)}"
        elif SEVERAL_TAGS.fullmatch(tag) or (
            " " in tag and all(map(is_known_tag, split_words(tag)))
        ):
            fault = f"has several tags, {tag!r}, and needs exactly one"
        elif names and number and int(number[1]) < len(names):
            return names[int(number[1])]
        elif not names or tag in names:
            return tag
        else:
            fault = f"has the tag {brief(tag)}, but tag_names covers only 0 to {len(names) - 1}"
        raise self.request.error(line, f"the token {brief(token)} {fault}")


class RowReader(Reader):
    """For a form with a row for each token. Several columns' readers can share one's rows."""

    @abstractmethod
    def row_groups(self, text: str, line: int) -> Iterator[RowGroup]:
        """Each sentence's rows, and their lines."""

    @abstractmethod
    def sentence_of(self, rows: list[list[str]], lines: list[int]) -> Sentence: ...

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        return starmap(self.sentence_of, self.row_groups(text, line))


def document_id_for(content: object) -> str:
    """For a document that has no id. Two copies of a text are then one document."""
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]


def split_words(line: str) -> list[str]:
    """Split at ASCII spaces and tabs only: `str.split` also splits at no-break spaces."""
    parts = line.replace("\t", " ").split(" ")
    return [part for part in parts if part] if "" in parts else parts
