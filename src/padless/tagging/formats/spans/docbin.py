"""The reader for spaCy's `.spacy` (DocBin) files, which needs spaCy to be installed."""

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
    """Return whether a file's first bytes look like a DocBin: zlib data with the key "attrs"."""
    with suppress(zlib.error):
        return b"attrs" in zlib.decompressobj().decompress(start, 100)
    return False


class DocBinReader(DocumentReader):
    """Reads entities from `doc.ents`, or from the group of `doc.spans` that `tag_column` names.

    The file is binary, so a document's number is used in place of a line number.
    """

    format = "spacy"
    reads_whole_file = True
    accepted_table_options = ("tag_column",)

    def __init__(self, request: ReadRequest, file: TextFile) -> None:
        super().__init__(request)
        self.file = file
        if self.options.offset_unit == "utf-16":
            raise request.error(None, "spaCy's offsets count characters, so leave out offset_unit=")

    def documents(self, text: str, line: int) -> Iterator[Document]:
        docs = self._load_docs()
        group = self.options.tag_column
        if self.request.tagged:
            self._check_has_entities(docs)
        for number, doc in enumerate(docs, 1):
            spans = doc.ents if group is None else doc.spans.get(group, ())
            name = f"document {number}"
            annotations = [
                Annotation([(span.start_char, span.end_char)], span.label_, span.text, number, name)
                for span in (spans if self.request.tagged else ())
            ]
            if not group:  # `ent_iob` is 0 for a token whose entity annotation is missing
                self.counts["unannotated"] += sum(not token.ent_iob for token in doc)
            tokens = [(token.idx, token.idx + len(token)) for token in doc]
            document = self.build_document(doc.text, number, annotations, tokens)
            document.fields = {"text": document.text}
            yield document

    def _load_docs(self) -> list[Any]:
        spacy = import_spacy(str(self.request.path))
        try:
            docs = spacy.tokens.DocBin().from_bytes(self.file.content())
        except (ValueError, LookupError, TypeError):
            raise self.request.error(None, "this is not a .spacy file, or it is damaged") from None
        return list(docs.get_docs(spacy.vocab.Vocab()))

    def _check_has_entities(self, docs: list[Any]) -> None:
        """Raise if `docs` lack the requested span group or, by default, entity annotations."""
        group = self.options.tag_column
        groups = sorted({key for doc in docs for key in doc.spans})
        if group in groups or (group is None and any(doc.ents for doc in docs)):
            return
        if groups:
            missing = "entities" if group is None else f"span group {group}"
            cause = f"this file has no {missing}; tag_column= takes one of {', '.join(groups)}"
            raise self.request.error(None, cause)
        if group is not None or not any(doc.has_annotation("ENT_IOB") for doc in docs):
            cause = "only entities and span groups can be read from a .spacy file"
            raise self.request.error(None, f"{cause}; export other tags as CoNLL-U")
