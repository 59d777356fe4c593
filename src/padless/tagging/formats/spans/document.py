"""A text with spans, and what the readers of such texts share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from reprlib import repr as brief
from typing import Any

from padless.errors import DataError
from padless.tagging.formats.raw_text import TextSplitter
from padless.tagging.formats.reader import Reader, ReadRequest, Sentence, document_id_for
from padless.tagging.formats.spans.offsets import Annotation, OffsetError, to_character_offsets
from padless.tagging.formats.spans.overlaps import Span, remove_overlaps
from padless.tagging.formats.spans.to_bio import tagged_sentences
from padless.tagging.formats.tokenizers import Place, complete_token_offsets

FOR_TABLES = ("token_column", "tag_column", "sentence_column", "separator", "header", "tag_names")


@dataclass
class Document:
    text: str
    line: int
    spans: Sequence[Span] = ()  # in order, and none overlaps another
    tokens: Sequence[Place] | None = None  # if the file has its own
    fields: dict[str, Any] = field(default_factory=dict)  # the record, for `predict` to hand on
    whole: str | None = None  # the id of a larger document, of which this is a part


class DocumentReader(Reader):
    takes: Sequence[str] = ()  # of the options `FOR_TABLES`

    def __init__(self, request: ReadRequest) -> None:
        super().__init__(request)
        for option in FOR_TABLES if request.tagged else ():
            if option not in self.takes and getattr(self.options, option) is not None:
                raise request.error(None, f"this is text with spans, so leave out {option}=")
        self.splitter = TextSplitter.of(vars(self.options))
        self.details |= {name: str(value) for name, value in vars(self.splitter).items()}

    @abstractmethod
    def documents(self, text: str, line: int) -> Iterator[Document]:
        """The documents in `text`, which starts on `line`."""

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        for document in self.documents(text, line):
            own = None if self.options.tokenizer else document.tokens
            name = document.whole or document_id_for(document.text)
            for sentence in tagged_sentences(document.text, document.spans, self.splitter, own):
                self.sentence(sentence.tokens, None, [document.line])  # the limits
                if lost := sentence.unaided and sentence.unaided.lost:
                    self.counts["lost"] += len(lost)
                tags = sentence.tags if self.request.tagged else None
                yield replace(sentence, tags=tags, line=document.line, document=name)

    def document(
        self,
        text: str,
        line: int,
        marks: Sequence[Annotation],
        tokens: Sequence[Place] | None = None,
    ) -> Document:
        """Check what a file says about a text. The places of `tokens` are in characters."""
        for mark in marks:
            if not mark.type.strip() or not mark.type.isprintable():
                raise self.fault(mark, f"{brief(mark.type)} can't be an entity's type")
        try:
            marks = to_character_offsets(text, marks, self.options.offset_unit, self.counts)
        except OffsetError as misfit:
            raise self.fault(*misfit.args) from None
        spans = remove_overlaps(text, marks, self.counts)
        return Document(text, line, spans, complete_token_offsets(text, tokens) if tokens else None)

    def fault(self, mark: Annotation, cause: str) -> DataError:
        return self.request.error(mark.line, f"{mark.record}: {cause}")
