"""Bytes to text: pipes, gzip, encodings and line ends."""

import codecs
import gzip
import re
import shutil
import stat
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import filterfalse, islice
from pathlib import Path

from padless.errors import DataError
from padless.tagging.formats.guess.encoding import MARKS, guess_encoding

BLOCK = 1 << 16
SAVE_AS_UTF8 = "save it as UTF-8"  # the remedy for a file that takes no options
SURVEYED_BLOCKS = 2048  # the encoding is judged from the first 128 MB

# Python's csv module ends lines with \r\r\n on Windows unless it is told not to.
LINE_END = r"\r\r\n|\r\n|\r|\n"
NOT_TEXT = {
    rb"version https://git-lfs": "a Git LFS pointer, not the data; run `git lfs pull`",
    rb"PK\x03\x04": "a zip archive or a workbook; unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel or Word file; save it as CSV or text",
    rb"PAR1\x15|ARROW1\x00": "a Parquet or Arrow file; export it as JSON Lines",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed, and not with gzip; unpack it",
    rb"(?s).{257}ustar[\x00 ]": "a tar archive; unpack it",
    rb"%PDF-|\{\\rtf": "a PDF or RTF document; save it as plain text",
    rb"(?i)\s*<(!doctype html|\?xml )": "a web page or XML; export CoNLL, brat or PubTator",
}


class TextFile:
    """A file's characters, which can be read any number of times.

    `remedy` is what to do about a wrong encoding, and `errors` is "strict" or "replace".
    """

    def __init__(
        self,
        path: Path,
        encoding: str | None = None,
        remedy: str = "name its encoding with encoding=",
        errors: str = "strict",
    ) -> None:
        self.path, self._remedy, self._errors = path, remedy, errors
        self.notices: list[str] = []
        self._file = path
        try:
            if str(path) == "-" or _is_stream(path):
                self._spool()
        except (OSError, ValueError) as error:
            raise self._unreadable(error) from None

        self.start = start = next(self._bytes(), (b"", 1.0))[0]
        for signature, kind in NOT_TEXT.items():
            if re.match(signature, start):
                raise DataError(path, 1, f"this is {kind}")
        if encoding is None or start.startswith(MARKS):
            encoding = guess_encoding(self._sample())
            if encoding == "cp1252":
                self.notices.append(f"not UTF-8, so read as cp1252; if that is wrong, {remedy}")
        self.encoding = encoding

    def content(self) -> bytes:
        return b"".join(block for block, _ in self._bytes())

    def blocks(self) -> Iterator[tuple[str, float]]:
        """The text with every line end as \\n, in blocks, each with the share read so far."""
        for block, progress in self._decoded():
            yield _unify(block), progress

    def lines(self) -> Iterator[str]:
        """The lines, each with its own line end."""
        rest = ""
        for block, _ in self._decoded():
            *parts, rest = re.split(f"({LINE_END})", rest + block)
            yield from map(str.__add__, parts[::2], parts[1::2])
        if rest:
            yield rest

    def bare_lines(self) -> Iterator[str]:
        """The lines without their ends."""
        rest: list[str] = []
        for block, _ in self.blocks():
            *whole, last = block.split("\n")
            if whole:
                yield "".join([*rest, whole[0]])
                yield from whole[1:]
                rest = []
            rest.append(last)
        yield from filter(None, ["".join(rest)])

    def _spool(self) -> None:
        """Detection reads ahead, and a pipe can be read only once."""
        with (
            nullcontext(sys.stdin.buffer)
            if str(self.path) == "-"
            else self.path.open("rb") as pipe,
            tempfile.NamedTemporaryFile(prefix="padless-", delete=False) as copy,
        ):
            self._file = Path(copy.name)
            weakref.finalize(self, self._file.unlink, missing_ok=True)
            shutil.copyfileobj(pipe, copy)

    def _bytes(self) -> Iterator[tuple[bytes, float]]:
        try:
            with self._file.open("rb") as file:
                size = max(self._file.stat().st_size, 1)
                stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
                while block := stream.read(BLOCK):
                    yield block, min(file.tell() / size, 1.0)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise DataError(self.path, None, "this gzip file is damaged or cut short") from None
        except OSError as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> DataError:
        if isinstance(error, FileNotFoundError):
            return DataError(self.path, None, "there is no such file")
        if isinstance(error, IsADirectoryError):
            return DataError(self.path, None, "this is a folder; name a file in it")
        return DataError(self.path, None, f"can't be read: {getattr(error, 'strerror', error)}")

    def _sample(self) -> bytes:
        """The first two blocks that aren't plain ASCII, since ASCII tells nothing."""
        blocks = (block for block, _ in islice(self._bytes(), SURVEYED_BLOCKS))
        telling = filterfalse(lambda block: block.isascii() and b"\0" not in block, blocks)
        sample = b"".join(islice(telling, 2))
        # A full sample may end inside a character, so it is cut back to a space or a line end.
        whole = len(sample) == 2 * BLOCK and re.match(rb"(?s)(?:.{4})+(?<=[\0- ])", sample)
        return whole[0] if whole else sample

    def _decoded(self) -> Iterator[tuple[str, float]]:
        """Blocks of text, never cut inside a line end."""
        decoder = codecs.getincrementaldecoder(self.encoding)(self._errors)
        line, held, first = 1, "", True
        for data, progress in _ended(self._bytes()):
            try:
                text = held + decoder.decode(data, final=not data)
            except UnicodeError as error:
                cause = f"not valid {self.encoding}; {self._remedy}"
                if isinstance(error, UnicodeDecodeError):
                    before = error.object[: error.start].decode(self.encoding, "replace")
                    line += _unify(held + before).count("\n")
                    bad = error.object[error.start :].splitlines()[0][:4].hex(" ")
                    cause = (
                        f"not valid {self.encoding}, from the bytes {bad}. Mend that place or, if "
                        f"the whole file is in another encoding, {self._remedy}"
                    )
                raise DataError(self.path, line, cause) from None
            if first:
                text, first = text.removeprefix("\ufeff"), False
            if self._errors == "replace":
                text = text.replace("\0", "\ufffd")
            elif "\0" in text:
                line += _unify(text.partition("\0")[0]).count("\n")
                cause = f"a zero byte, so this is binary, not text; if it is text, {self._remedy}"
                raise DataError(self.path, line, cause)
            end = max(len(text.rstrip("\r")), len(text) - 2) if data else len(text)
            text, held = text[:end], text[end:]
            line += _unify(text).count("\n")
            yield text, progress


def _is_stream(path: Path) -> bool:
    return not (path.is_dir() or stat.S_ISREG(path.stat().st_mode))


def _ended(blocks: Iterator[tuple[bytes, float]]) -> Iterator[tuple[bytes, float]]:
    yield from blocks
    yield b"", 1.0


def _unify(text: str) -> str:
    if "\r" not in text:
        return text
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
