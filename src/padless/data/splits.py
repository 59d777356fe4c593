"""The training, validation and test corpora that a `data` config describes."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch

from padless.data.cache import Entry, cached, file_digest
from padless.data.corpus import Corpus
from padless.data.download import fetch
from padless.data.parallel import read_corpus
from padless.data.readers import ReadOptions, Source
from padless.errors import ConfigError, DataError
from padless.notices import log

SPLITS = ("train", "val", "test")
ARRAYS = ("tokens", "tags", "offsets")


def load_splits(config: Mapping[str, Any]) -> dict[str, Corpus]:
    """Always `train` and `val`, and `test` if there is one."""
    options = read_options(config)
    paths = split_paths(config)
    splits = {split: load_corpus(path, options) for split, path in paths.items()}
    if "val" not in splits:
        if len(splits["train"]) < 2:
            cause = "one sentence is too few to hold any out for validation; give data.val"
            raise DataError(paths["train"], None, cause)
        train, val = hold_out(splits["train"], config["val_fraction"], config["split_seed"])
        log.warning("no data.val was given, so %d training sentences are held out", len(val))
        splits.update(train=train, val=val)
    return {split: splits[split] for split in SPLITS if split in splits}


def given_read_options(config: Mapping[str, Any]) -> dict[str, Any]:
    names = [field.name for field in fields(ReadOptions)]
    return {name: config[name] for name in names if config.get(name) is not None}


def read_options(config: Mapping[str, Any]) -> ReadOptions:
    try:
        return ReadOptions(**given_read_options(config))
    except ConfigError as error:
        raise ConfigError(f"data.{error}") from error


def split_paths(config: Mapping[str, Any]) -> dict[str, Path]:
    own = {split: Path(config[split]) for split in SPLITS if config[split] is not None}
    if config["corpus"] is None:
        if "train" not in own:
            raise ConfigError("data=files needs data.train=FILE")
        return own
    if "train" in own:
        name = config["corpus"]["name"]
        raise ConfigError(f"data.train was given, but the data is {name}. Add data=files.")
    return fetch(config["corpus"]) | own


def load_corpus(path: Path, options: ReadOptions) -> Corpus:
    """Read a tagged file, or open what was made of the same bytes and options before."""

    def build() -> Entry:
        source = Source(path, options)
        corpus = read_corpus(source)
        arrays = {name: torch.from_numpy(getattr(corpus, name)) for name in ARRAYS}
        return {**vars(corpus), **arrays, "notices": source.notices}

    # A pipe can be read only once, so it can't be hashed first.
    entry = cached([file_digest(path), asdict(options)], build) if path.is_file() else build()
    for notice in entry["notices"]:
        log.warning("%s: %s", path, notice)
    tokens, tags, offsets = (entry[name].numpy() for name in ARRAYS)
    return Corpus(entry["words"], entry["tag_names"], tokens, tags, offsets, entry["input_format"])


def hold_out(corpus: Corpus, fraction: float, seed: int) -> tuple[Corpus, Corpus]:
    size = int(np.clip(round(fraction * len(corpus)), 1, len(corpus) - 1))
    held = np.random.default_rng(seed).permutation(len(corpus)) < size
    return corpus.subset(~held), corpus.subset(held)
