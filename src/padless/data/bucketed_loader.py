"""`bucketed_loader`: a DataLoader of packed, length-bucketed batches for any dataset."""

from collections.abc import Callable, Iterable, Sequence, Sized
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import DataLoader, Dataset, IterableDataset

from padless.data.distributed import BatchSamplerAdapter, distributed_sampler
from padless.data.pack_collate import (
    FIELD_HINT,
    FieldName,
    FieldNames,
    as_set,
    as_tensor,
    collate_fields,
    fields_of,
)
from padless.data.sampler import BucketSampler, seed_or_global
from padless.system.plural import counted

SAMPLED_ITEMS = 64  # how many items are read to learn whether a per-sentence field's size varies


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


class BatchDataset(Dataset):
    """Wraps the user's dataset, so that a list of indices returns the list of those items."""

    def __init__(self, dataset: Any, lengths: np.ndarray) -> None:
        self._dataset = dataset
        self._lengths = lengths
        if hasattr(dataset, "__len__") and len(dataset) != len(lengths):
            raise ValueError(
                f"the dataset has {counted(len(dataset), 'sentence')}, but lengths has "
                f"{counted(len(lengths), 'value')}. Give one length for each sentence."
            )
        if not len(lengths):
            raise ValueError("the dataset is empty: bucketed_loader needs at least one sentence")

    def __getattr__(self, name: str) -> Any:
        """Read public attributes, such as `loader.dataset.vocabulary`, from the user's dataset."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Set public attributes on the user's dataset, as a `worker_init_fn` expects."""
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._dataset, name, value)

    def __len__(self) -> int:
        return len(self._lengths)

    def __getitem__(self, index: Any) -> Any:
        indices = [index] if isinstance(index, Integral) else list(index)
        # A rank's batch is empty if there are too few sentences for all ranks. That rank then
        # repeats the shortest sentence.
        return self._get_batch(indices or [int(self._lengths.argmin())])

    __getitems__ = __getitem__  # A DataLoader that has a `batch_sampler` calls this one.

    def _get_batch(self, indices: Sequence[Any]) -> Any:
        """Fetch the items. Like a DataLoader, use the dataset's `__getitems__` if it has one."""
        if get_items := getattr(self._dataset, "__getitems__", None):
            return get_items(indices)
        return [self._dataset[index] for index in indices]


class PackedBatchDataset(BatchDataset):
    """A `BatchDataset` that also applies `pack_collate`, and checks the items against `lengths`."""

    def __init__(
        self,
        dataset: Any,
        lengths: np.ndarray,
        per_sentence: set[FieldName],
        own_length: set[FieldName],
    ) -> None:
        super().__init__(dataset, lengths)
        self._declared_per_sentence = per_sentence
        self._own_length = own_length
        if not lengths.all():
            raise ValueError(
                f"sentence {lengths.argmin()} has no tokens, and can't be packed. "
                "Remove empty sentences from the dataset."
            )

    def _get_batch(self, indices: Sequence[Any]) -> Any:
        items = super()._get_batch(indices)
        batch = collate_fields(items, self._per_sentence, self._own_length, self._varying)
        packed_names = [
            name for name, field in fields_of(batch).items() if isinstance(field, PackedSequence)
        ]
        if not packed_names:
            raise ValueError(
                "the items have no numeric field with a row for each token, so there is nothing "
                "to pack. Convert the tokens to ids, or pass your own collate_fn=."
            )
        # If every packed field has its own length, `lengths` may be any measure of an item's size.
        per_token_names = [name for name in packed_names if name not in self._own_length]
        if per_token_names:
            self._check_lengths(indices, items, per_token_names[0])
        return batch

    def _check_lengths(self, indices: Sequence[Any], items: list[Any], name: FieldName) -> None:
        for index, item in zip(indices, items, strict=True):
            num_rows = len(fields_of(item)[name])
            if num_rows != self._lengths[index]:
                raise ValueError(
                    f"dataset[{index}] has {counted(num_rows, 'row')} in field "
                    f"{name!r}, but lengths[{index}] is {self._lengths[index]}. `lengths` must "
                    "match each packed field that isn't named in own_length=."
                )

    @cached_property
    def _per_sentence(self) -> set[FieldName]:
        """The fields to stack instead of pack: the declared ones, plus any of a fixed size.

        A field has a fixed size if it has as many rows in the dataset's shortest sentence as in
        the longest. One batch can't show that, because its sentences may all have the same length.
        """
        shortest, longest = int(self._lengths.argmin()), int(self._lengths.argmax())
        min_length, max_length = self._lengths[shortest], self._lengths[longest]
        short_rows = _row_counts(self._dataset[shortest])
        long_rows = _row_counts(self._dataset[longest])
        fixed_size = {name for name, count in short_rows.items() if count == long_rows.get(name)}
        fixed_size = fixed_size - self._declared_per_sentence - self._own_length
        # If all sentences have one length, a field with that many rows counts as per-token.
        fixed_size = {
            name for name in fixed_size if not min_length == max_length == short_rows[name]
        }
        padded = [name for name in fixed_size if short_rows[name] >= max_length]
        if padded:
            raise ValueError(
                f"field {padded[0]!r} has {counted(short_rows[padded[0]], 'row')} even in a "
                f"sentence of {counted(min_length, 'token')}. If the extra rows are padding, "
                f"remove them. {FIELD_HINT}"
            )
        return fixed_size | self._declared_per_sentence

    @cached_property
    def _varying(self) -> set[FieldName]:
        """The per-sentence fields whose shape differs between items, so that they can't be stacked.

        They stay lists even in a batch whose shapes happen to agree, so their form never changes.
        """
        if not self._per_sentence:
            return set()
        last = len(self._lengths) - 1
        indices = np.unique(np.linspace(0, last, SAMPLED_ITEMS).astype(int)).tolist()
        records = [fields_of(item) for item in super()._get_batch(indices)]
        return {
            name
            for name in self._per_sentence
            if len({getattr(as_tensor(record.get(name)), "shape", None) for record in records}) > 1
        }


def _row_counts(item: Any) -> dict[FieldName, int]:
    """Return the length of each numeric field of `item` that is not a scalar."""
    counts = {}
    for name, value in fields_of(item).items():
        tensor = as_tensor(value)
        if tensor is not None and tensor.dim() > 0:
            counts[name] = len(tensor)
    return counts


def _identity(batch: Any) -> Any:
    return batch
