"""Reading and encoding a large file on all cores, with exactly the result of doing it on one."""

import multiprocessing
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from padless.errors import DataError
from padless.system.cores import available_cores
from padless.system.notices import progress_bar
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.formats import FileChunk, FileSource
from padless.tagging.formats.files import name_of

PIECE_SIZE = 2_000_000  # characters
WORTH_A_POOL = 4  # pieces; fewer are parsed sooner than processes start
MANY_WORDS = 50_000  # likewise

T = TypeVar("T")
Part = tuple[Corpus, float, Counter[str]]  # with its piece's progress and counts


def read_corpus(
    source: FileSource, workers: int | None = None, piece_size: int = PIECE_SIZE
) -> Corpus:
    if callable(source.options.tokenizer):  # which may not be fit to send to a process
        workers = 1
    if source.has_documents:  # raw text takes far longer to split than a table
        piece_size //= 10
    parts = _parse_all(source.pieces(piece_size), workers or available_cores())
    corpus = Corpus.concatenate(_with_progress(parts, source))
    corpus.input_format = source.format
    return corpus


def read_all(sources: Sequence[FileSource]) -> Corpus:
    corpus = Corpus.joined(list(map(read_corpus, sources)))
    if not len(corpus):
        skipped = any(source.counts["unaccepted"] for source in sources)
        cause = "no record has an accepted answer" if skipped else "there are no sentences"
        raise DataError(name_of([source.path for source in sources]), None, cause)
    return corpus


def map_over_cores(work: Callable[[Sequence[str]], T], words: Sequence[str]) -> list[T]:
    """Give each core a stretch of the words, and return their results in order."""
    workers = available_cores()
    if len(words) < MANY_WORDS or not _can_share(workers):
        return [work(words)]
    size = -(-len(words) // workers)
    with ProcessPoolExecutor(workers, initializer=_start) as pool:
        return list(pool.map(work, [words[n : n + size] for n in range(0, len(words), size)]))


def _can_share(workers: int) -> bool:
    return workers > 1 and not multiprocessing.current_process().daemon  # which can't have children


def _parse_all(pieces: Iterator[FileChunk], workers: int) -> Iterator[Part]:
    first = list(islice(pieces, WORTH_A_POOL))
    if len(first) < WORTH_A_POOL or not _can_share(workers):
        yield from map(_parse, chain(first, pieces))
        return
    with ProcessPoolExecutor(workers, initializer=_start) as pool:
        waiting: deque[Future] = deque()  # `pool.map` would hold the whole file in memory
        for piece in chain(first, pieces):
            waiting.append(pool.submit(_parse, piece))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _parse(piece: FileChunk) -> Part:
    return Corpus.from_sentences(piece.sentences()), piece.progress, piece.reader.counts


def _with_progress(parts: Iterator[Part], source: FileSource) -> Iterator[Corpus]:
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with progress_bar(f"reading {source.path.name}", total=100, bar_format=layout) as bar:
        for part, share, counts in parts:
            source.counts += counts
            bar.update(int(100 * share) - bar.n)
            yield part


def _start() -> None:
    """Leave Ctrl-C to the parent, and don't outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the pool ends its workers with it

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
