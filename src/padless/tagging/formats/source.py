"""A file whose form is known, read whole or in pieces."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from padless.errors import DataError
from padless.tagging.formats.decoding import BLOCK, TextFile
from padless.tagging.formats.guess.detect import detect, detect_by_file
from padless.tagging.formats.json_records import json_format
from padless.tagging.formats.multi_column import MultiColumnReader
from padless.tagging.formats.options import ReadOptions
from padless.tagging.formats.reader import Reader, ReadRequest, Sentence
from padless.tagging.formats.spans.document import Document, DocumentReader

Blocks = Iterator[tuple[str, float]]


@dataclass
class FileChunk:
    """Whole sentences, not yet parsed, that can be sent to another process."""

    reader: Reader
    text: str
    line: int
    progress: float  # the share of the file up to the end of this piece
    error: DataError | None = None  # waits its turn, since an earlier piece may hold one too

    def sentences(self) -> Iterator[Sentence]:
        return self._opened().parse(self.text, self.line)

    def documents(self) -> Iterator[Document]:
        reader = self._opened()
        assert isinstance(reader, DocumentReader)
        return reader.documents(self.text, self.line)

    def _opened(self) -> Reader:
        if self.error:
            raise self.error
        self.reader = self.reader.fresh()
        return self.reader


class FileSource:
    """Opens a file and works out its form. `notices` says what the user should know about that."""

    def __init__(
        self,
        file: str | Path | TextFile,
        options: ReadOptions | None = None,
        tagged: bool = True,
        tags_file: Path | None = None,
        texts: bool = False,
    ) -> None:
        self.options = options or ReadOptions()
        self._text = (
            file if isinstance(file, TextFile) else TextFile(Path(file), self.options.encoding)
        )
        self.path = self._text.path
        self.tagged = tagged
        self._request = ReadRequest(self.path, self.options, tagged, texts)
        self._has_lines = True

        def reader_for(request: ReadRequest) -> Reader:
            return detect_by_file(request, self._text, tags_file) or self._detect(request)

        if self.options.feature_names or (tagged and self.options.column_names):
            self._reader: Reader = MultiColumnReader(self._request, reader_for)
        else:
            first = replace(self.options, tag_column=self._request.tag_column)
            self._reader = reader_for(replace(self._request, options=first))

        self.format = self._reader.format
        self.has_documents = isinstance(self._reader, DocumentReader)
        self.encoding = self._text.encoding
        self.tag_index = self._reader.tag_index  # counted from 0
        self.notices = self._text.notices + self._reader.notices
        self.counts: Counter[str] = Counter()  # so far
        if tagged and not self.has_documents:  # one of many texts may well be empty
            self._require_a_sentence()

    def _detect(self, request: ReadRequest) -> Reader:
        head = self._head(4 * BLOCK)
        form = request.options.input_format
        if form in (None, "json", "spans"):  # people say "json" of JSON Lines too
            form = json_format(head) or (form and "json")
        if form == "json":  # its first record may run over any number of lines
            head, self._has_lines = self._head(self.options.max_line_length), False
        else:
            list(self._limited([(head, 0.0)]))
        return detect(request, self._text, head, form)

    def describe(self) -> dict[str, str]:
        """What was understood, for people to read."""
        return {"format": self.format, "encoding": self.encoding, **self._reader.details}

    def lines(self) -> Iterator[str]:
        """The decoded lines, each with its own line end."""
        return self._text.lines()

    def sentences(self) -> Iterator[Sentence]:
        for piece in self.pieces(4 * BLOCK):
            yield from piece.sentences()
            self.counts += piece.reader.counts

    def documents(self) -> Iterator[Document]:
        """Only if it `has_documents`."""
        for piece in self.pieces(4 * BLOCK):
            yield from piece.documents()
            self.counts += piece.reader.counts

    def pieces(self, size: int) -> Iterator[FileChunk]:
        """Pieces of about `size` characters. A fault is raised when its piece is parsed."""
        reader = self._reader
        if reader.reads_for_itself:
            yield FileChunk(reader, "", 1, 1.0)
            return
        line, pending, wanted = reader.skipped_lines + 1, "", size
        try:
            for block, progress in self._body(size):
                pending += block
                if len(pending) >= wanted:
                    whole, pending = reader.split(pending, line)
                    wanted = max(size, 2 * len(pending))  # so a long sentence takes linear time
                    if whole:
                        yield FileChunk(reader, whole, line, progress)
                        line += whole.count("\n")
        except DataError as error:
            yield from self._last_pieces(pending, line, error)
        else:
            yield FileChunk(reader, pending, line, 1.0)

    def _last_pieces(self, pending: str, line: int, error: DataError) -> Iterator[FileChunk]:
        """The whole sentences before a fault in the text, and then the fault."""
        try:
            whole, _ = self._reader.split(pending, line)
        except DataError as earlier:
            whole, error = "", earlier
        if whole:
            yield FileChunk(self._reader, whole, line, 1.0)
        yield FileChunk(self._reader, "", line, 1.0, error)

    def _require_a_sentence(self) -> None:
        try:
            found = any(any(piece.sentences()) for piece in self.pieces(1000))
        except DataError:
            return  # it is raised again when the file is read
        if not found:
            raise self._request.no_sentences()

    def _head(self, size: int) -> str:
        """The text up to a line end past `size` characters, unless the line is too long."""
        head = ""
        for block, _ in self._text.blocks():
            head += block
            enough = len(head) > size + BLOCK and "\n" in block.lstrip(" \t\n")
            if enough or len(head) > size + BLOCK + self.options.max_line_length:
                break
        return head

    def _body(self, size: int) -> Blocks:
        """The text below the header, in blocks of at most `size` characters."""
        blocks = self._text.blocks()
        skip, before = self._reader.skipped_lines, 0.0
        for block, after in self._limited(blocks) if self._has_lines else blocks:
            while skip and block:
                _, found, block = block.partition("\n")
                skip -= len(found)
            for start in range(0, len(block), size):
                share = min((start + size) / len(block), 1.0)
                yield block[start : start + size], min(before + (after - before) * share, after)
            before = after

    def _limited(self, blocks: Iterable[tuple[str, float]]) -> Blocks:
        """`blocks`, up to the first line that is too long."""
        limit = self.options.max_line_length
        line, begun = 1, 0  # `begun` characters of this line were in earlier blocks
        for block, progress in blocks:
            if begun + len(block) > limit:
                for number, content in enumerate(block.split("\n"), line):
                    if len(content) + (begun if number == line else 0) > limit:
                        raise self._request.past_limit(
                            number, "a line is longer", "max_line_length"
                        )
            line += block.count("\n")
            begun = len(block) - block.rfind("\n") - 1 + (0 if "\n" in block else begun)
            yield block, progress
