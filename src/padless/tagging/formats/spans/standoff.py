"""Readers for brat and PubTator, the standoff formats: each entity is a row apart from its text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from reprlib import repr as brief

from padless.errors import DataError
from padless.tagging.formats.decoding import TextFile
from padless.tagging.formats.reader import ReadRequest
from padless.tagging.formats.spans.document import Document, DocumentReader
from padless.tagging.formats.spans.offsets import Annotation

OFFSETS = "[0-9]{1,12} [0-9]{1,12}"
# The groups are: id, type, offsets (such as `0 4` or `0 4;9 12`), and an optional mention.
BRAT_ENTITY = re.compile(rf"(T\S*)\t(.+?) ({OFFSETS}(?:;{OFFSETS})*)(?:\t(.*))?")
BRAT_OTHER = re.compile(r"([REAMN#][0-9]\S*|\*)\t")  # relations, events, attributes and notes
PASSAGE = re.compile(r"([^|\t\n]+)\|([ta])\|(.*)")  # PubTator's `ID|t|title` or `ID|a|abstract`
# The groups are: document id, start, end, mention, type, and any further fields.
PUBTATOR_MENTION = re.compile(r"([^\t]+)\t([0-9]{1,12})\t([0-9]{1,12})\t([^\t]*)\t([^\t]*)(\t.*)?")
PUBTATOR_RELATION = re.compile(r"[^\t]+\t[^\t0-9]")


def brat_files(path: Path) -> tuple[Path, Path] | None:
    """Return the paths NAME.txt and NAME.ann, if `path` is one of them and both exist."""
    if path.suffix not in (".txt", ".ann"):
        return None
    text_path, ann_path = path.with_suffix(".txt"), path.with_suffix(".ann")
    return (text_path, ann_path) if text_path.is_file() and ann_path.is_file() else None


class BratReader(DocumentReader):
    """Reads one brat document: the text from NAME.txt, and its entities from NAME.ann."""

    format = "brat"
    reads_whole_file = True

    def __init__(self, request: ReadRequest) -> None:
        super().__init__(request)
        paths = brat_files(request.path)
        if not paths:
            cause = "brat keeps a text in NAME.txt and its spans in NAME.ann, and one is missing"
            raise request.error(None, cause)
        self.text_file = TextFile(paths[0], self.options.encoding)
        self.ann_file = TextFile(paths[1], self.options.encoding)

    def documents(self, text: str, line: int) -> Iterator[Document]:
        annotations = list(self._annotations()) if self.request.tagged else []
        text = "".join(self.text_file.lines())
        try:
            document = self.build_document(text, 1, annotations)
        except DataError as error:
            document = self._retry_with_variants(text, annotations, error)
        document.fields = {"file": self.text_file.path.name, "text": document.text}
        yield document

    def _retry_with_variants(
        self, text: str, annotations: list[Annotation], error: DataError
    ) -> Document:
        """Try the text with other line endings or a byte order mark. Raise `error` if none fits.

        brat's offsets count those characters, but Git and editors may have changed them since.
        """
        if all(annotation.mention for annotation in annotations):  # needed to verify a variant
            unix = re.sub("\r+\n?", "\n", text)
            # In the last variant, a space takes the place of the byte order mark.
            for variant in (unix, unix.replace("\n", "\r\n"), f" {text}"):
                with suppress(DataError):
                    return self.build_document(variant, 1, annotations)
        raise error

    def _annotations(self) -> Iterator[Annotation]:
        for line, row in enumerate(self.ann_file.bare_lines(), 1):
            if match := BRAT_ENTITY.fullmatch(row):
                entity_id, entity_type, offsets, mention = match.groups()
                pairs = (pair.split() for pair in offsets.split(";"))
                fragments = [(int(start), int(end)) for start, end in pairs]
                yield Annotation(fragments, entity_type, mention or None, line, entity_id)
            elif row.strip() and not BRAT_OTHER.match(row):
                cause = f"expected an id, a tab, TYPE START END, a tab and a mention: {brief(row)}"
                raise DataError(self.ann_file.path, line, cause)

    def annotation_error(self, annotation: Annotation, cause: str) -> DataError:
        return DataError(self.ann_file.path, annotation.line, f"{annotation.record}: {cause}")


class PubTatorReader(DocumentReader):
    """Reads a PubTator file. A document's text is its title, a space and its abstract."""

    format = "pubtator"

    def split(self, text: str, line: int) -> tuple[str, str]:
        """Split `text` before its last title line, because that document may be incomplete."""
        end = text.rfind("\n", 0, max(text.rfind("|t|"), 0)) + 1
        return (text[:end], text[end:]) if PASSAGE.match(text, end) else ("", text)

    def documents(self, text: str, line: int) -> Iterator[Document]:
        rows: list[tuple[int, str]] = []
        for number, row in enumerate(text.split("\n"), line):
            passage = PASSAGE.match(row)
            if rows and passage and passage[2] == "t":  # a title starts the next document
                yield self._document_from_rows(rows)
                rows = []
            if row.strip():
                rows.append((number, row))
        if rows:
            yield self._document_from_rows(rows)

    def _document_from_rows(self, rows: list[tuple[int, str]]) -> Document:
        """Build one document from its (line number, line) pairs."""
        first_line, first_row = rows[0]
        document_id = re.split(r"[|\t]", first_row)[0]
        name = f"document {document_id}"
        passages, annotations = [], []
        for line, row in rows:
            if not row.startswith((f"{document_id}|", f"{document_id}\t")):
                cause = f"this line is in {name}, but doesn't start with that id"
                raise self.request.error(line, cause)
            if passage := PASSAGE.fullmatch(row):
                passages.append(passage[3])
            elif match := PUBTATOR_MENTION.fullmatch(row):
                _, start, end, mention, entity_type, _ = match.groups()
                fragments = [(int(start), int(end))]
                annotations.append(Annotation(fragments, entity_type, mention, line, name))
            elif not PUBTATOR_RELATION.match(row):
                cause = "expected ID|t|title, ID|a|abstract, or ID, start, end, mention and type"
                raise self.request.error(line, f"{cause} between tabs")
        text = " ".join(passages)
        document = self.build_document(text, first_line, annotations if self.request.tagged else [])
        document.fields = {"id": document_id, "text": document.text}
        return document
