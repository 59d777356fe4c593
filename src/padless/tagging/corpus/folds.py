"""Taking the validation split, and a fold to score, out of the training sentences."""

import heapq
from collections.abc import Collection

import numpy as np

from padless.errors import ConfigError, DataError
from padless.system.notices import log
from padless.tagging.corpus.corpus import Corpus


def check_fold(folds: int | None, fold: int | None, splits: Collection[str]) -> None:
    if folds is None and fold is not None:
        raise ConfigError("data.fold needs data.folds, the number of folds")
    if folds is not None and (fold is None or fold >= folds):
        each = ",".join(map(str, range(folds))) if folds <= 10 else f"'range({folds})'"
        raise ConfigError(
            f"data.folds={folds} needs data.fold, from 0 to {folds - 1}. "
            f"To sweep over them all: -m data.folds={folds} data.fold={each}"
        )
    if folds is not None and "train" not in splits:
        raise ConfigError("folds are cut from the train split, and there is none")
    if folds is not None and "test" in splits:
        raise ConfigError("with data.folds, each fold is the test split, so leave out data.test")


def split_training_data(
    corpus: Corpus, val_fraction: float, seed: int, folds: int | None, fold: int
) -> dict[str, Corpus]:
    """The splits that come out of the training sentences. A `val_fraction` of 0 holds none out."""
    if folds is not None:
        return cross_validation(corpus, folds, fold, val_fraction, seed)
    return hold_out(corpus, val_fraction, seed) if val_fraction else {}


def hold_out(corpus: Corpus, fraction: float, seed: int) -> dict[str, Corpus]:
    """The training and the validation part of a corpus."""
    held = _some(np.arange(len(corpus)), fraction, seed)
    return {"train": corpus.subset(~held), "val": corpus.subset(held)}


def cross_validation(
    corpus: Corpus, folds: int, fold: int, val_fraction: float | None, seed: int
) -> dict[str, Corpus]:
    """One fold is the test split. Any validation split comes out of the others."""
    documents = _documents(corpus, folds)
    scored = _deal(np.bincount(documents, corpus.lengths), folds, seed)[documents] == fold
    held = np.zeros_like(scored)
    if val_fraction:
        held[~scored] = _some(documents[~scored], val_fraction, seed)
    parts = {"train": ~scored & ~held, "val": held, "test": scored}
    return {name: corpus.subset(keep) for name, keep in parts.items() if keep.any()}


def _documents(corpus: Corpus, folds: int) -> np.ndarray:
    """Each sentence's document. Where none are marked, files or else sentences stand in."""
    starts: dict[int, object] = {start: start for start in [0, *corpus.file_starts]}
    starts = dict(sorted((starts | corpus.documents).items()))
    numbers: dict[object, int] = {}
    firsts = [numbers.setdefault(name, len(numbers)) for name in starts.values()]
    documents = np.repeat(firsts, np.diff([*starts, len(corpus)]))
    documents = np.unique(documents, return_inverse=True)[1]  # an empty file has none
    count, are_marked = documents.max() + 1, len({*corpus.documents.values()}) > 1
    if count >= folds:
        log.info("the folds keep %d %s whole", count, "documents" if are_marked else "files")
        return documents
    if are_marked or len(corpus) < folds:
        few = f"{count} documents" if are_marked else f"{len(corpus)} sentences"
        raise ConfigError(f"data.folds is {folds}, but data.train has only {few}")
    log.warning("no documents are marked in data.train, so the folds are of single sentences")
    return np.arange(len(corpus))


def _deal(sizes: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each document's fold. In random order, each goes to the one with the fewest tokens."""
    order = np.random.default_rng(seed).permutation(len(sizes))
    # Those that would upset the balance if they came last go first.
    is_large = sizes > sizes.sum() / folds / 10
    order = order[np.argsort(-(sizes * is_large)[order], kind="stable")]
    filled, dealt = [(0.0, fold) for fold in range(folds)], np.empty(len(sizes), int)
    for document in order.tolist():
        size, dealt[document] = filled[0]
        heapq.heapreplace(filled, (size + sizes[document], filled[0][1]))
    return dealt


def _some(documents: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """A mask of about that share of the sentences: whole documents, unless they are too large."""
    if (count := len(documents)) < 2:
        cause = "one sentence is too few to hold any out for validation; give data.val"
        raise DataError("data.train", None, cause)
    wanted = int(np.clip(round(fraction * count), 1, count - 1))
    documents = np.unique(documents, return_inverse=True)[1]
    turns = np.random.default_rng(seed).permutation(documents.max() + 1)[documents]
    held = turns <= np.abs(np.bincount(turns).cumsum() - wanted).argmin()
    if held.all() or abs(held.sum() - wanted) > wanted / 2:
        return _some(np.arange(count), fraction, seed)
    log.warning("no data.val was given, so %d training sentences are held out", held.sum())
    return held
