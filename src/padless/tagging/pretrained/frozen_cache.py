"""A disk cache of a frozen transformer's output: a vector per token, computed once.

The sentences of a corpus are sorted by their number of subwords, and stored in parts of one
memory-mapped file each. An interrupted run therefore loses one part at most, and ranks and sweep
jobs can share the work.
"""

import hashlib
import json
import logging
import os
import shutil
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from padless.errors import ConfigError, PadlessError
from padless.nn.device_check import check_device_works
from padless.system.notices import log, progress_bar
from padless.system.plural import counted
from padless.tagging.cache_folder import cache_folder
from padless.tagging.corpus.cache import Entry, cached_at, entry_path
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.pretrained.frozen_uncached import UncachedVectors
from padless.tagging.pretrained.subwords import Subwords
from padless.tagging.pretrained.transformer import Transformer

SUBWORDS_PER_PART = 8192  # Roughly how many subwords go into one part (one file) of the cache.
# These source files are hashed into the cache key, so editing one invalidates the cached vectors.
SOURCE_FILES = ("tagging/pretrained/subwords.py", "nn/subword_pooling.py")


@dataclass
class CachedVectors:
    """The cached transformer vectors of one corpus. Call it to look up some sentences' vectors."""

    parts: list[Tensor]  # Each is fp16 [tokens, width].
    locations: np.ndarray  # [sentences, 3]: a sentence's part, and its start and end row there.

    def __call__(self, sentences: np.ndarray) -> Tensor:
        """Return the `[tokens, width]` vectors of the sentences with these indices, in order."""
        locations = self.locations[sentences].tolist()
        rows = [self.parts[part][start:end] for part, start, end in locations]
        if not rows:  # An empty batch gets a [0, width] tensor.
            rows = [self.parts[0][:0]]
        return torch.cat(rows)

    def followed_by(self, other: "CachedVectors") -> "CachedVectors":
        """Return the vectors of two corpora as one, with the sentences of `other` numbered last."""
        renumbered = other.locations + np.array([len(self.parts), 0, 0])
        return CachedVectors(self.parts + other.parts, np.concatenate([self.locations, renumbered]))


class FrozenVectorCache:
    """Opens the cached vectors of a corpus, and runs the transformer for any that are missing.

    `device` is where the transformer runs: by default this process's GPU, or else the CPU. As in
    PyTorch, a number is the index of a GPU.
    """

    def __init__(self, device: str | torch.device | None = None) -> None:
        if device is not None:
            check_device_works(device, f"transformer_device={device}", 'transformer_device="cpu"')
        self._device = device
        self._opened: dict[str, CachedVectors] = {}

    @property
    def device(self) -> torch.device:
        """The device on which the transformer runs."""
        if self._device is not None:
            return torch.device(self._device)
        if num_gpus := torch.cuda.device_count():
            return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % num_gpus)
        return torch.device("cpu")

    def refuse_unused_device(self, transformer: Transformer | None) -> None:
        """Raise if the user chose a `transformer_device`, but the model has no transformer."""
        if self._device is not None and transformer is None:
            raise ConfigError(
                "transformer_device has no effect without a transformer. Pass transformer=, or "
                "leave it out"
            )

    def vectors(self, name: str, corpus: Corpus, transformer: Transformer) -> CachedVectors:
        """Return the vectors of `corpus`, which messages call `name`. Compute them if necessary."""
        # A subset of the training data uses the vectors of all of it, so that folds share them.
        if corpus.subset_of is not None:
            full_corpus, sentences = corpus.subset_of
            cached = self.vectors("train", full_corpus, transformer)
            return replace(cached, locations=cached.locations[sentences])
        text = json.dumps([transformer.fingerprint, corpus.words]).encode()
        key = hashlib.sha256(text + corpus.tokens.tobytes() + corpus.offsets.tobytes()).hexdigest()
        if key not in self._opened:
            self._opened[key] = self._load_or_compute(name, key, corpus, transformer)
        return self._opened[key]

    def _load_or_compute(
        self, name: str, key: str, corpus: Corpus, transformer: Transformer
    ) -> CachedVectors:
        """Open each part of the corpus's cache, after computing the parts that aren't on disk."""
        subwords = Subwords(corpus, transformer)
        lengths = corpus.lengths
        subword_counts = subwords.counts()
        # Sort the sentences by subword count, and start a new part every `SUBWORDS_PER_PART`.
        order = subword_counts.argsort(kind="stable")
        part_of_sentence = subword_counts[order].cumsum() // SUBWORDS_PER_PART
        parts = np.split(order, np.flatnonzero(np.diff(part_of_sentence)) + 1)
        paths = [
            entry_path([key, SUBWORDS_PER_PART, index], SOURCE_FILES) for index in range(len(parts))
        ]
        missing = [index for index, path in enumerate(paths) if not path.exists()]
        missing_tokens = sum(int(lengths[parts[index]].sum()) for index in missing)
        if missing_tokens:
            _check_and_log_disk_use(name, transformer, missing_tokens)

        @cache  # The transformer is built once, and only if a part must be computed.
        def uncached_vectors() -> UncachedVectors:
            return UncachedVectors(subwords, transformer.frozen_encoder(self.device))

        def compute_part(sentences: np.ndarray) -> Entry:
            return {"vectors": uncached_vectors()(sentences).half().cpu()}

        entries: dict[int, Entry] = {}
        total = sum(int(subword_counts[parts[index]].sum()) for index in missing)
        # For tqdm, `disable=None` means that the bar is shown on a terminal only.
        disable = None if total and log.isEnabledFor(logging.WARNING) else True
        options = {"total": total, "unit": " subwords", "unit_scale": True, "delay": 0}
        with progress_bar(f"transformer, {name}", disable=disable, **options) as bar:
            # The first pass skips parts that another process is computing. The second awaits them.
            for wait in (False, True):
                for index, sentences in enumerate(parts):
                    if index in entries:
                        continue
                    if entry := cached_at(paths[index], partial(compute_part, sentences), wait):
                        entries[index] = entry
                        if index in missing:
                            bar.update(subword_counts[sentences].sum())

        locations = np.empty((len(corpus), 3), np.int64)
        for index, sentences in enumerate(parts):
            ends = lengths[sentences].cumsum()
            starts = ends - lengths[sentences]
            locations[sentences] = np.column_stack([np.full_like(ends, index), starts, ends])
        return CachedVectors([entries[index]["vectors"] for index in range(len(parts))], locations)


def _check_and_log_disk_use(name: str, transformer: Transformer, num_tokens: int) -> None:
    """Tell the user how much disk space the vectors will take, or raise if they won't fit."""
    folder = cache_folder()
    size = 2 * num_tokens * transformer.width  # An fp16 value takes 2 bytes.
    existing_folder = next(path for path in [folder, *folder.parents] if path.exists())
    free = shutil.disk_usage(existing_folder).free
    if size > free:
        raise PadlessError(
            f"the transformer's vectors of {name} take {_megabytes(size)}, and {folder} has "
            f"{_megabytes(free)} free. Set PADLESS_CACHE to a folder with more disk space, or "
            "lower transformer.layer_groups."
        )
    log.warning(
        "the frozen transformer %s reads %s of %s, once. Their vectors take %s in the cache at %s",
        transformer.source,
        counted(num_tokens, "token"),
        name,
        _megabytes(size),
        folder,
    )


def _megabytes(size: int) -> str:
    """Format a number of bytes as "0.25 MB" or "1,200 MB"."""
    decimals = 0 if size >= 1e7 else 2
    return f"{size / 1e6:,.{decimals}f} MB"
