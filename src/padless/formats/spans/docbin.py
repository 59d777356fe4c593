"""spaCy's `.spacy` files, which spaCy opens for us. A document's number stands for its line."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from padless.formats.decoding import Text
from padless.formats.reader import Request
from padless.formats.spans.document import Document, DocumentReader
from padless.formats.spans.offsets import Mark
from padless.formats.tokenizers import import_spacy


def is_docbin(start: bytes) -> bool:
    with suppress(zlib.error):
        return b"attrs" in zlib.decompressobj().decompress(start, 100)
    return False


class DocBinReader(DocumentReader):
    """The entities are `doc.ents`, or the group of `doc.spans` that `tag_column` names."""

    format, reads_for_itself, takes = "spacy", True, ("tag_column",)

    def __init__(self, request: Request, file: Text) -> None:
        super().__init__(request)
        self.file = file
        if self.options.offset_unit == "utf-16":
            raise request.error(None, "spaCy counts characters, so leave out offset_unit=")

    def documents(self, text: str, line: int) -> Iterator[Document]:
        for number, doc in enumerate(self._docs(), 1):
            marks = [
                Mark([(s.start_char, s.end_char)], s.label_, s.text, number, f"document {number}")
                for s in (self._spans(doc, number) if self.request.tagged else ())
            ]
            tokens = [(token.idx, token.idx + len(token)) for token in doc]
            document = self.document(doc.text, number, marks, tokens)
            document.fields = {"text": document.text}
            yield document

    def _docs(self) -> Iterator[Any]:
        spacy = import_spacy(str(self.request.path))
        try:
            docs = spacy.tokens.DocBin().from_bytes(self.file.content())
        except (ValueError, LookupError, TypeError):
            raise self.request.error(None, "this is no .spacy file, or it is damaged") from None
        return docs.get_docs(spacy.vocab.Vocab())

    def _spans(self, doc: Any, number: int) -> Any:
        group, groups = self.options.tag_column, ", ".join(doc.spans)
        if group is None and (doc.ents or not any(doc.spans.values())):
            self.counts["unannotated"] += sum(not token.ent_iob and bool(doc.ents) for token in doc)
            return doc.ents
        if group not in doc.spans:
            wanted = "entities" if group is None else f"span group {group}"
            advice = f"tag_column= takes one of {groups}" if groups else "leave out tag_column="
            raise self.request.error(None, f"document {number} has no {wanted}; {advice}")
        return doc.spans[group]
