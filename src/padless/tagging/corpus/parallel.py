"""Parsing files and encoding words on all CPU cores, with exactly the same result as on one."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

from padless.errors import DataError
from padless.system.cores import available_cores
from padless.system.notices import progress_bar
from padless.system.processes import can_use_processes, map_in_processes
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.formats import FileChunk, FileSource
from padless.tagging.formats.files import describe_paths

CHUNK_SIZE = 2_000_000  # the number of characters that a worker process parses at a time
# With fewer chunks or words than these, starting a process pool takes longer than the work.
MANY_CHUNKS = 4
MANY_WORDS = 50_000

T = TypeVar("T")
# A chunk's sentences, the fraction of the file read so far, and the reader's counts for notices.
ParsedChunk = tuple[Corpus, float, Counter[str]]


def read_corpus(
    source: FileSource, workers: int | None = None, piece_size: int = CHUNK_SIZE
) -> Corpus:
    """Parse one file in chunks of `piece_size` characters, by default on all cores."""
    if callable(source.options.tokenizer):  # A user's function may not be picklable.
        workers = 1
    if source.has_documents:  # Tokenizing raw text takes far longer than parsing a table.
        piece_size //= 10
    parsed = _parse_chunks(source.chunks(piece_size), workers or available_cores())
    corpus = Corpus.concatenate(_with_progress(parsed, source))
    corpus.input_format = source.format
    return corpus


def read_all(sources: Sequence[FileSource]) -> Corpus:
    """Parse several files into one corpus. Raise `DataError` if they hold no sentences."""
    corpus = Corpus.join_files(list(map(read_corpus, sources)))
    if not len(corpus):
        if any(source.counts["unaccepted"] for source in sources):
            cause = "no record has an accepted answer: all were rejected, skipped or not annotated"
        else:
            cause = "there are no sentences"
        raise DataError(describe_paths([source.path for source in sources]), None, cause)
    return corpus


def map_over_cores(function: Callable[[Sequence[str]], T], words: Sequence[str]) -> list[T]:
    """Call `function` on consecutive slices of `words`, one per core. Return results in order."""
    workers = available_cores()
    if len(words) < MANY_WORDS or not can_use_processes(workers):
        return [function(words)]
    size = math.ceil(len(words) / workers)
    slices = [words[start : start + size] for start in range(0, len(words), size)]
    return list(map_in_processes(function, slices, workers))


def _parse_chunks(chunks: Iterator[FileChunk], workers: int) -> Iterator[ParsedChunk]:
    """Return the parsed chunks in order, from worker processes if the file is large enough."""
    first_chunks = list(islice(chunks, MANY_CHUNKS))
    if len(first_chunks) < MANY_CHUNKS or not can_use_processes(workers):
        return map(_parse_chunk, chain(first_chunks, chunks))
    return map_in_processes(_parse_chunk, chain(first_chunks, chunks), workers)


def _parse_chunk(chunk: FileChunk) -> ParsedChunk:
    return Corpus.from_sentences(chunk.sentences()), chunk.progress, chunk.reader.counts


def _with_progress(parsed: Iterator[ParsedChunk], source: FileSource) -> Iterator[Corpus]:
    """Yield each chunk's corpus, while updating a progress bar and `source.counts`."""
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with progress_bar(f"reading {source.path.name}", total=100, bar_format=layout) as bar:
        for corpus, fraction_read, counts in parsed:
            source.counts += counts
            bar.update(int(100 * fraction_read) - bar.n)
            yield corpus
