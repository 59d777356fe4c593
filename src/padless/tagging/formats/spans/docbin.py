"""spaCy's `.spacy` files, which spaCy opens for us. A document's number stands for its line."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from padless.tagging.formats.decoding import TextFile
from padless.tagging.formats.reader import ReadRequest
from padless.tagging.formats.spans.document import Document, DocumentReader
from padless.tagging.formats.spans.offsets import Annotation
from padless.tagging.formats.tokenizers import import_spacy


def is_docbin(start: bytes) -> bool:
    with suppress(zlib.error):
        return b"attrs" in zlib.decompressobj().decompress(start, 100)
    return False


class DocBinReader(DocumentReader):
    """The entities are `doc.ents`, or the group of `doc.spans` that `tag_column` names."""

    format, reads_for_itself, takes = "spacy", True, ("tag_column",)

    def __init__(self, request: ReadRequest, file: TextFile) -> None:
        super().__init__(request)
        self.file = file
        if self.options.offset_unit == "utf-16":
            raise request.error(None, "spaCy counts characters, so leave out offset_unit=")

    def documents(self, text: str, line: int) -> Iterator[Document]:
        docs, group = self._docs(), self.options.tag_column
        if self.request.tagged:
            self._check(docs)
        for number, doc in enumerate(docs, 1):
            spans = doc.ents if group is None else doc.spans.get(group, ())
            marks = [
                Annotation(
                    [(s.start_char, s.end_char)], s.label_, s.text, number, f"document {number}"
                )
                for s in (spans if self.request.tagged else ())
            ]
            self.counts["unannotated"] += 0 if group else sum(not token.ent_iob for token in doc)
            tokens = [(token.idx, token.idx + len(token)) for token in doc]
            document = self.document(doc.text, number, marks, tokens)
            document.fields = {"text": document.text}
            yield document

    def _docs(self) -> list[Any]:
        spacy = import_spacy(str(self.request.path))
        try:
            docs = spacy.tokens.DocBin().from_bytes(self.file.content())
        except (ValueError, LookupError, TypeError):
            raise self.request.error(None, "this is no .spacy file, or it is damaged") from None
        return list(docs.get_docs(spacy.vocab.Vocab()))

    def _check(self, docs: list[Any]) -> None:
        group, groups = self.options.tag_column, sorted({key for doc in docs for key in doc.spans})
        if group in groups or (group is None and any(doc.ents for doc in docs)):
            return
        if groups:
            wanted = "entities" if group is None else f"span group {group}"
            cause = f"it has no {wanted}; tag_column= takes one of {', '.join(groups)}"
            raise self.request.error(None, cause)
        if group is not None or not any(doc.has_annotation("ENT_IOB") for doc in docs):
            cause = "only entities and span groups are read from it; export other tags as CoNLL-U"
            raise self.request.error(None, cause)
