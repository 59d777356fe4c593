"""Reading a large file on all cores, with exactly the result of reading it on one."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import chain, islice

from padless.cores import available_cores
from padless.data.corpus import Corpus
from padless.data.readers import Piece, Source
from padless.errors import DataError
from padless.notices import progress_bar

PIECE_SIZE = 2_000_000  # characters
WORTH_A_POOL = 4  # pieces; fewer are parsed sooner than processes start


def read_corpus(source: Source, workers: int | None = None, piece_size: int = PIECE_SIZE) -> Corpus:
    parts = _parse_all(source.pieces(piece_size), workers or available_cores())
    corpus = Corpus.concatenate(_with_progress(parts, source))
    if not len(corpus):
        raise DataError(source.path, None, "there are no sentences in this file")
    corpus.input_format = source.format
    return corpus


def _parse_all(pieces: Iterator[Piece], workers: int) -> Iterator[tuple[Corpus, float]]:
    first = list(islice(pieces, WORTH_A_POOL))
    if workers == 1 or len(first) < WORTH_A_POOL or multiprocessing.current_process().daemon:
        yield from map(_parse, chain(first, pieces))
        return
    with ProcessPoolExecutor(workers, initializer=_start) as pool:
        waiting: deque[Future] = deque()  # `pool.map` would hold the whole file in memory
        for piece in chain(first, pieces):
            waiting.append(pool.submit(_parse, piece))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _parse(piece: Piece) -> tuple[Corpus, float]:
    return Corpus.from_sentences(piece.sentences()), piece.progress


def _with_progress(parts: Iterator[tuple[Corpus, float]], source: Source) -> Iterator[Corpus]:
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with progress_bar(f"reading {source.path.name}", total=100, bar_format=layout) as bar:
        for part, share in parts:
            bar.update(int(100 * share) - bar.n)
            yield part


def _start() -> None:
    """Leave Ctrl-C to the parent, and don't outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
