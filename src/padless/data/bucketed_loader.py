"""`bucketed_loader`: a DataLoader of packed, length-bucketed batches for any dataset."""

from collections.abc import Callable, Iterable, Sized
from functools import partial
from typing import Any

from numpy.typing import ArrayLike
from torch.utils.data import DataLoader, Dataset, IterableDataset

from padless.data.batch_dataset import BatchDataset, PackedBatchDataset
from padless.data.distributed import BatchSamplerAdapter, distributed_sampler
from padless.data.pack_collate import FieldNames, as_set
from padless.data.sampler import BucketSampler, seed_or_global


def bucketed_loader(
    dataset: Any,
    lengths: ArrayLike,
    *,
    max_tokens: int | None = None,
    max_sentences: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    per_sentence: FieldNames = (),
    own_length: FieldNames = (),
    collate_fn: Callable[[list[Any]], Any] | None = None,
    **options: Any,
) -> DataLoader:
    """Make a DataLoader that batches sequences of similar length, and packs them with no padding.

    It works in a plain loop, under DDP, under a Lightning Trainer and through accelerate's
    `prepare`. Each rank gets its own share of the sentences, and the same number of batches.

    Args:
        dataset: A map-style dataset of unpadded items: tuples, dicts, dataclasses or tensors.
        lengths: `lengths[i]` is the number of tokens in `dataset[i]`.
        max_tokens: The limit on a batch's padded size (sentences x longest sentence), per rank.
            If neither limit is given, this one is chosen from the size of the dataset.
        max_sentences: The limit on the number of sentences in a batch, per rank.
        shuffle: Whether to reshuffle on every pass. `False` repeats one order of batches, which is
            not the dataset's order.
        seed: The seed for shuffling. The default is the seed of `L.seed_everything`, or else 0.
        rank: This process's rank. The default comes from `torch.distributed`.
        world_size: The number of ranks. The default comes from `torch.distributed`. Pass 1 to
            give this process all the sentences.
        per_sentence: The keys, or tuple positions, of fixed-size fields that describe a whole
            sentence. These fields are stacked instead of packed. One whose size turns out to vary
            stays a list.
        own_length: The keys, or tuple positions, of sequences whose length isn't the sentence's,
            such as a translation's target. Each is packed by itself. Batches are formed by
            `lengths` alone, so `max_tokens` doesn't count these fields.
        collate_fn: Your own function from a list of items to a batch, in place of `pack_collate`.
        **options: Other arguments of `DataLoader`, such as `num_workers`.

    Returns:
        A DataLoader. Each batch has the structure of an item, with a `PackedSequence` for each
        per-token field.

    Raises:
        TypeError: If the dataset can't be indexed, as a stream can't.
        ValueError: If the arguments conflict, or `lengths` doesn't match the dataset.

    Example:
        >>> import padless
        >>> dataset = [([5], 0), ([6, 7, 8, 9], 1), ([5, 6], 2), ([7, 8, 9], 3)]  # word ids, label
        >>> lengths = [len(word_ids) for word_ids, label in dataset]
        >>> loader = padless.bucketed_loader(dataset, lengths, max_sentences=2)
        >>> sorted((len(word_ids.data), labels.tolist()) for word_ids, labels in loader)
        [(3, [0, 2]), (7, [3, 1])]
    """
    _check_map_style(dataset)
    unsupported = options.keys() & {"batch_size", "sampler", "batch_sampler", "drop_last"}
    if unsupported:
        raise ValueError(
            f"{unsupported.pop()}= doesn't apply, because bucketed_loader forms the batches "
            "itself. Set their size with max_sentences= or max_tokens=."
        )
    per_sentence, own_length = as_set(per_sentence), as_set(own_length)
    if collate_fn and (per_sentence or own_length):
        raise ValueError(
            f"{'per_sentence' if per_sentence else 'own_length'}= is for pack_collate, which your "
            "collate_fn replaces. Pass only one of the two options."
        )
    if (rank is None) != (world_size is None) and world_size != 1:
        raise ValueError("give rank and world_size together, or neither")
    rank_and_size = None if world_size is None else (rank or 0, world_size)
    make_sampler = partial(BucketSampler, lengths, max_tokens, max_sentences, seed_or_global(seed))
    sampler = distributed_sampler(make_sampler, rank_and_size, shuffle=shuffle)
    if collate_fn:
        batches = BatchDataset(dataset, sampler.batches.lengths)
    else:
        batches = PackedBatchDataset(dataset, sampler.batches.lengths, per_sentence, own_length)
        collate_fn = _identity  # PackedBatchDataset has already collated the batch.
    loader = BucketedLoader(
        batches, batch_size=None, sampler=sampler, collate_fn=collate_fn, **options
    )
    # Lightning needs `sampler`, and accelerate `batch_sampler`. A DataLoader refuses to take both,
    # or to have one assigned, so the second is put straight into its attributes.
    vars(loader)["batch_sampler"] = BatchSamplerAdapter(sampler, all_ranks=True)
    return loader


def _check_map_style(dataset: Any) -> None:
    """Raise a TypeError unless `dataset[i]` can fetch a sentence."""
    getter = getattr(type(dataset), "__getitem__", None)
    # `Dataset.__getitem__` only raises. A Hugging Face stream's selects a column, not a sentence.
    can_index = getter not in (None, Dataset.__getitem__) or hasattr(type(dataset), "__getitems__")
    is_stream = isinstance(dataset, IterableDataset) and not isinstance(dataset, Sized)
    if can_index and not (is_stream or isinstance(dataset, str)):
        return
    if isinstance(dataset, str):
        cause = "a string. If that is a file's name, read the file first"
    elif isinstance(dataset, Iterable):
        cause = f"a stream ({type(dataset).__name__}). If it fits in memory, pass list(dataset)"
    elif callable(dataset):
        cause = "a function or a class. Pass the dataset that it makes, or a list of its results"
    else:
        cause = f"a {type(dataset).__name__} with no __getitem__"
    raise TypeError(
        "bucketed_loader needs a map-style dataset, in which dataset[i] is sentence i, but it got "
        f"{cause}."
    )


class BucketedLoader(DataLoader):
    """The DataLoader that `bucketed_loader` returns."""

    def __iter__(self) -> Any:
        """Start the workers at the first `next`, and not at `iter`.

        Lightning restores a resumed run's epoch after it calls `iter`. Workers that had already
        started would prefetch the batches of the wrong epoch.
        """
        yield from super().__iter__()

    @property
    def _index_sampler(self) -> Any:
        """Override PyTorch's private choice of the sampler to iterate over.

        It would choose `batch_sampler`, which has the batches of all ranks, for accelerate.
        """
        has_all_ranks = getattr(self.batch_sampler, "all_ranks", False)
        return self.sampler if has_all_ranks else super()._index_sampler


def _identity(batch: Any) -> Any:
    return batch
