"""Spans in rows apart from their text: brat's two files, and PubTator's one."""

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
BRAT_ENTITY = re.compile(rf"(T\S*)\t(.+?) ({OFFSETS}(?:;{OFFSETS})*)(?:\t(.*))?")
BRAT_OTHER = re.compile(r"([REAMN#][0-9]\S*|\*)\t")  # relations, events, attributes and notes
PASSAGE = re.compile(r"([^|\t\n]+)\|([ta])\|(.*)")
PUBTATOR_MENTION = re.compile(r"([^\t]+)\t([0-9]{1,12})\t([0-9]{1,12})\t([^\t]*)\t([^\t]*)(\t.*)?")
PUBTATOR_RELATION = re.compile(r"[^\t]+\t[^\t0-9]")


def brat_files(path: Path) -> tuple[Path, Path] | None:
    """The text and its annotations, if `path` is one of such a pair."""
    if path.suffix not in (".txt", ".ann"):
        return None
    text, marks = path.with_suffix(".txt"), path.with_suffix(".ann")
    return (text, marks) if text.is_file() and marks.is_file() else None


class BratReader(DocumentReader):
    format, reads_for_itself = "brat", True

    def __init__(self, request: ReadRequest) -> None:
        super().__init__(request)
        if not (paths := brat_files(request.path)):
            cause = "brat keeps a text in NAME.txt and its spans in NAME.ann, and one is missing"
            raise request.error(None, cause)
        self.text, self.marks = (TextFile(path, self.options.encoding) for path in paths)

    def documents(self, text: str, line: int) -> Iterator[Document]:
        marks = list(self._marks()) if self.request.tagged else []
        text = "".join(self.text.lines())
        try:
            document = self.document(text, 1, marks)
        except DataError as error:
            document = self._as_saved_before(text, marks, error)
        document.fields = {"file": self.text.path.name, "text": document.text}
        yield document

    def _as_saved_before(self, text: str, marks: list[Annotation], error: DataError) -> Document:
        """Git and editors change line ends and byte order marks, which brat has counted."""
        unix = re.sub("\r+\n?", "\n", text)
        for other in (unix, unix.replace("\n", "\r\n"), f" {text}"):
            with suppress(DataError):
                if all(mark.quote for mark in marks):
                    return self.document(other, 1, marks)
        raise error

    def _marks(self) -> Iterator[Annotation]:
        for line, row in enumerate(self.marks.bare_lines(), 1):
            if entity := BRAT_ENTITY.fullmatch(row):
                pairs = (pair.split() for pair in entity[3].split(";"))
                places = [(int(start), int(end)) for start, end in pairs]
                yield Annotation(places, entity[2], entity[4] or None, line, entity[1])
            elif row.strip() and not BRAT_OTHER.match(row):
                cause = f"expected an id, a tab, TYPE START END, a tab and a mention: {brief(row)}"
                raise DataError(self.marks.path, line, cause)

    def fault(self, mark: Annotation, cause: str) -> DataError:
        return DataError(self.marks.path, mark.line, f"{mark.record}: {cause}")


class PubTatorReader(DocumentReader):
    """A text is its title, a space and its abstract."""

    format = "pubtator"

    def split(self, text: str, line: int) -> tuple[str, str]:
        end = text.rfind("\n", 0, max(text.rfind("|t|"), 0)) + 1
        return (text[:end], text[end:]) if PASSAGE.match(text, end) else ("", text)

    def documents(self, text: str, line: int) -> Iterator[Document]:
        rows: list[tuple[int, str]] = []
        for number, row in enumerate(text.split("\n"), line):
            if rows and (passage := PASSAGE.match(row)) and passage[2] == "t":
                yield self._document(rows)
                rows = []
            if row.strip():
                rows.append((number, row))
        if rows:
            yield self._document(rows)

    def _document(self, rows: list[tuple[int, str]]) -> Document:
        first, name = rows[0][0], re.split(r"[|\t]", rows[0][1])[0]
        passages, marks = [], []
        for line, row in rows:
            if not row.startswith((f"{name}|", f"{name}\t")):
                cause = f"this line stands in document {name}, and doesn't start with that id"
                raise self.request.error(line, cause)
            if passage := PASSAGE.fullmatch(row):
                passages.append(passage[3])
            elif found := PUBTATOR_MENTION.fullmatch(row):
                places = [(int(found[2]), int(found[3]))]
                marks.append(Annotation(places, found[5], found[4], line, f"document {name}"))
            elif not PUBTATOR_RELATION.match(row):
                cause = "expected ID|t|title, ID|a|abstract, or ID, start, end, mention and type"
                raise self.request.error(line, f"{cause} between tabs")
        document = self.document(" ".join(passages), first, marks if self.request.tagged else [])
        document.fields = {"id": name, "text": document.text}
        return document
