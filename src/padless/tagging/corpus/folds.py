"""Holding out a validation split, or a cross-validation fold, from the training sentences."""

import heapq
from collections.abc import Collection

import numpy as np

from padless.errors import ConfigError, DataError
from padless.system.notices import log
from padless.system.plural import counted
from padless.tagging.corpus.corpus import Corpus


def check_fold(folds: int | None, fold: int | None, splits: Collection[str]) -> None:
    """Raise `ConfigError` if `folds` and `fold` don't fit each other, or the given splits."""
    if folds is None:
        if fold is not None:
            raise ConfigError("data.fold needs data.folds, the number of folds")
        return
    if fold is None or fold >= folds:
        all_folds = ",".join(map(str, range(folds))) if folds <= 10 else f"'range({folds})'"
        raise ConfigError(
            f"data.folds={folds} needs data.fold, from 0 to {folds - 1}. "
            f"To sweep over them all: -m data.folds={folds} data.fold={all_folds}"
        )
    if "train" not in splits:
        raise ConfigError(
            "cross-validation folds are cut from the train split, and there is none. Set data.train"
        )
    if "test" in splits:
        raise ConfigError("with data.folds, each fold is the test split, so leave out data.test")


def split_training_data(
    corpus: Corpus, val_fraction: float, seed: int, folds: int | None, fold: int
) -> dict[str, Corpus]:
    """Divide the training corpus into splits, by name. Return `{}` if nothing is held out."""
    if folds is not None:
        return cross_validation(corpus, folds, fold, val_fraction, seed)
    return hold_out(corpus, val_fraction, seed) if val_fraction else {}


def hold_out(corpus: Corpus, fraction: float, seed: int) -> dict[str, Corpus]:
    """Divide a corpus into "train" and "val", with a random `fraction` of the sentences in val."""
    is_val = _validation_mask(np.arange(len(corpus)), fraction, seed)
    return {"train": corpus.subset(~is_val), "val": corpus.subset(is_val)}


def cross_validation(
    corpus: Corpus, folds: int, fold: int, val_fraction: float | None, seed: int
) -> dict[str, Corpus]:
    """Make fold number `fold` the test split, and divide the other folds into train and val."""
    documents = _document_ids(corpus, folds)
    document_sizes = np.bincount(documents, corpus.lengths)  # in tokens
    is_test = _assign_folds(document_sizes, folds, seed)[documents] == fold
    is_val = np.zeros_like(is_test)
    if val_fraction:
        is_val[~is_test] = _validation_mask(documents[~is_test], val_fraction, seed)
    masks = {"train": ~is_test & ~is_val, "val": is_val, "test": is_test}
    return {name: corpus.subset(mask) for name, mask in masks.items() if mask.any()}


def _document_ids(corpus: Corpus, folds: int) -> np.ndarray:
    """Return each sentence's document id, `[sentences]`. A document is never split across folds.

    If the corpus marks no documents, each file counts as one. If there are fewer files than
    folds, each sentence does.
    """
    # Map the first sentence of each document to its name. A file's name is that sentence's index.
    starts: dict[int, object] = {start: start for start in [0, *corpus.file_starts]}
    starts = dict(sorted((starts | corpus.documents).items()))
    id_of_name: dict[object, int] = {}
    start_ids = [id_of_name.setdefault(name, len(id_of_name)) for name in starts.values()]
    documents = np.repeat(start_ids, np.diff([*starts, len(corpus)]))
    # An empty file leaves a gap in the ids, so make them consecutive again.
    documents = np.unique(documents, return_inverse=True)[1]
    num_documents = int(documents.max()) + 1
    are_marked = len(set(corpus.documents.values())) > 1
    if num_documents >= folds:
        unit = "document" if are_marked else "file"
        log.info("the folds keep %s whole, each within one fold", counted(num_documents, unit))
        return documents
    if are_marked or len(corpus) < folds:
        if are_marked:
            available = counted(num_documents, "document")
        else:
            available = counted(len(corpus), "sentence")
        raise ConfigError(
            f"data.folds is {folds}, but data.train has only {available}. Each fold needs one, so "
            "lower data.folds"
        )
    log.warning(
        "no documents are marked in data.train, so the folds are of single sentences. Sentences "
        "of one text can then be in both train and test, which may inflate the scores"
    )
    return np.arange(len(corpus))


def _assign_folds(sizes: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Return each document's fold, given each document's size in tokens.

    In random order, each document goes to the fold that has the fewest tokens so far.
    """
    order = np.random.default_rng(seed).permutation(len(sizes))
    # A large document would unbalance the folds if it came last, so large ones go first.
    is_large = sizes > sizes.sum() / folds / 10
    priority = np.where(is_large, sizes, 0)
    order = order[np.argsort(-priority[order], kind="stable")]
    heap = [(0.0, fold) for fold in range(folds)]  # (tokens so far, fold), smallest first
    fold_of = np.empty(len(sizes), int)
    for document in order.tolist():
        fold_size, smallest_fold = heap[0]
        fold_of[document] = smallest_fold
        heapq.heapreplace(heap, (fold_size + sizes[document], smallest_fold))
    return fold_of


def _validation_mask(documents: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Return a random mask of about `fraction` of the sentences, given each one's document id.

    It picks whole documents, or single sentences if the documents are too large to come close.
    """
    num_sentences = len(documents)
    if num_sentences < 2:
        cause = "one sentence is too few to hold any out for validation; give data.val"
        raise DataError("data.train", None, cause)
    target = int(np.clip(round(fraction * num_sentences), 1, num_sentences - 1))
    documents = np.unique(documents, return_inverse=True)[1]
    # Shuffle the documents, and take the first few whose sentence count is closest to the target.
    position = np.random.default_rng(seed).permutation(documents.max() + 1)[documents]
    last_position = np.abs(np.bincount(position).cumsum() - target).argmin()
    is_val = position <= last_position
    num_val = int(is_val.sum())
    if is_val.all() or abs(num_val - target) > target / 2:
        return _validation_mask(np.arange(num_sentences), fraction, seed)
    message = "no data.val was given, so validation uses %s held out from data.train"
    log.warning(message, counted(num_val, "sentence"))
    return is_val
