"""A frozen transformer's vectors for each token: worked out once, then memory-mapped.

A corpus is sorted by subwords and stored in parts. So a stopped run loses one part at most, and
ranks and sweep jobs share the work.
"""

import hashlib
import json
import logging
import os
import shutil
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from padless.errors import ConfigError, PadlessError
from padless.nn.device_check import check_device_works
from padless.system.notices import log, progress_bar
from padless.tagging.corpus.cache import Entry, cache_folder, cached_at, entry_path
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.pretrained.frozen_uncached import UncachedVectors
from padless.tagging.pretrained.subwords import Subwords
from padless.tagging.pretrained.transformer import Transformer

PART = 8192  # subwords
CODE = (
    "tagging/pretrained/subwords.py",
    "nn/subword_pooling.py",
)  # editing these renews the vectors


@dataclass
class CachedVectors:
    """Looks the sentences' vectors up."""

    parts: list[Tensor]  # each fp16 [tokens, width]
    places: np.ndarray  # [sentences, 3]: the part, and the first and the end row there

    def __call__(self, sentences: np.ndarray) -> Tensor:  # -> [tokens, width]
        rows = [self.parts[part][start:end] for part, start, end in self.places[sentences].tolist()]
        return torch.cat(rows or [self.parts[0][:0]])


class FrozenVectorCache:
    """`device` is where the transformer runs, if it has to: by default, this process's GPU."""

    def __init__(self, device: str | torch.device | None = None) -> None:
        if device is not None:
            check_device_works(device, f"transformer_device={device}", 'transformer_device="cpu"')
        self._device = device
        self._open: dict[str, CachedVectors] = {}

    @property
    def device(self) -> torch.device:
        if self._device is None and (gpus := torch.cuda.device_count()):
            return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % gpus)
        return torch.device(self._device or "cpu")

    def refuse_if_idle(self, transformer: Transformer | None) -> None:
        if self._device is not None and transformer is None:
            raise ConfigError("transformer_device has no effect without a transformer")

    def vectors(self, name: str, corpus: Corpus, transformer: Transformer) -> CachedVectors:
        if corpus.whole is not None:  # so that all folds share one reading
            whole, sentences = corpus.whole
            stored = self.vectors("train", whole, transformer)
            return replace(stored, places=stored.places[sentences])
        text = json.dumps([transformer.fingerprint, corpus.words]).encode()
        key = hashlib.sha256(text + corpus.tokens.tobytes() + corpus.offsets.tobytes()).hexdigest()
        if key not in self._open:
            self._open[key] = self._read(name, key, corpus, transformer)
        return self._open[key]

    def _read(self, name: str, key: str, corpus: Corpus, transformer: Transformer) -> CachedVectors:
        subwords, lengths = Subwords(corpus, transformer), corpus.lengths
        counts = subwords.counts()
        order = counts.argsort(kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(counts[order].cumsum() // PART)) + 1)
        paths = [entry_path([key, PART, number], CODE) for number in range(len(parts))]
        missing = [number for number, path in enumerate(paths) if not path.exists()]
        if tokens := sum(int(lengths[parts[number]].sum()) for number in missing):
            _announce(name, transformer, tokens)

        live = cache(lambda: UncachedVectors(subwords, transformer.reader(self.device)))

        def build(sentences: np.ndarray) -> Entry:
            return {"vectors": live()(sentences).half().cpu()}

        entries: dict[int, Entry] = {}
        total = sum(int(counts[parts[number]].sum()) for number in missing)
        hidden = None if total and log.isEnabledFor(logging.WARNING) else True
        options = {"total": total, "unit": " subwords", "unit_scale": True, "delay": 0}
        with progress_bar(f"transformer, {name}", disable=hidden, **options) as bar:
            for wait in (False, True):  # first those that no other process is working on
                for number in (number for number in range(len(parts)) if number not in entries):
                    if entry := cached_at(paths[number], partial(build, parts[number]), wait):
                        entries[number] = entry
                        bar.update(counts[parts[number]].sum() * (number in missing))

        places = np.empty((len(corpus), 3), np.int64)
        for number, sentences in enumerate(parts):
            ends = lengths[sentences].cumsum()
            places[sentences] = np.c_[np.full_like(ends, number), ends - lengths[sentences], ends]
        return CachedVectors([entries[number]["vectors"] for number in range(len(parts))], places)


def _announce(name: str, transformer: Transformer, tokens: int) -> None:
    folder, size = cache_folder(), 2 * tokens * transformer.width
    free = shutil.disk_usage(next(filter(Path.exists, [folder, *folder.parents]))).free
    if size > free:
        raise PadlessError(
            f"the transformer's vectors of {name} take {_megabytes(size)}, and {folder} has "
            f"{_megabytes(free)} free. Set PADLESS_CACHE, or lower transformer.layer_groups."
        )
    message = "%s reads %s tokens of %s, once. Their vectors take %s in %s"
    log.warning(message, transformer.source, f"{tokens:,}", name, _megabytes(size), folder)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.{0 if size >= 1e7 else 2}f} MB"
