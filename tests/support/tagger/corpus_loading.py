"""Helpers for the tests of loading and caching corpora."""

from functools import partial

import torch
from omegaconf import OmegaConf

from padless import TaggingData
from padless.shell.config import CONF
from padless.tagging.corpus import cache
from padless.tagging.run.arguments import split_paths
from padless.tagging.run.config import read_options


def data_config(name="files", **keys):
    configs = [OmegaConf.load(CONF / f"data/{part}.yaml") for part in ("files", name)]
    return OmegaConf.to_container(OmegaConf.merge(*configs)) | keys


def load_splits(config):
    data = TaggingData(
        **split_paths(config), **read_options(config), split_seed=config["split_seed"]
    )
    data.setup()
    return {name: split.corpus for name, split in data.splits.items()}


def build_and_count(counter):
    """Build a cache entry, and add the word "built" to the file `counter`."""
    with counter.open("a") as file:
        file.write("built ")
    return {"numbers": torch.arange(1000), "names": ["é"]}


def read_through_cache(counter):
    """Return a summary of the cache entry, which is built first if necessary."""
    entry = cache.cached("key", partial(build_and_count, counter))
    return entry["numbers"].sum().item(), entry["names"]
