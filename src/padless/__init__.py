"""A sequence tagger that spends no compute on padding. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from padless.errors import ConfigError, DataError, ModelError, PadlessError

if TYPE_CHECKING:
    from padless import nn as nn
    from padless.batch import Batch
    from padless.commands.call import Run, train
    from padless.data.bucketed import bucketed_loader
    from padless.data.fields import pack_collate
    from padless.data.sampler import BucketSampler
    from padless.datamodule import TaggingData
    from padless.model.encoder import Recurrent
    from padless.model.heads import Softmax
    from padless.module import TaggingModule
    from padless.nn.packing import Packing
    from padless.nn.sparse import select_rows
    from padless.strategies import Plan
    from padless.tagging.corpus.vocabulary import Vocabulary
    from padless.tagging.formats import Sentence, read
    from padless.tagging.formats.tagged import Entity, Tagged
    from padless.tagging.scoring.evaluation import evaluate
    from padless.tagging.tagger import Tagger, load

__all__ = [
    "Batch",
    "BucketSampler",
    "ConfigError",
    "DataError",
    "Entity",
    "ModelError",
    "Packing",
    "PadlessError",
    "Plan",
    "Recurrent",
    "Run",
    "Sentence",
    "Softmax",
    "Tagged",
    "Tagger",
    "TaggingData",
    "TaggingModule",
    "Vocabulary",
    "bucketed_loader",
    "evaluate",
    "load",
    "pack_collate",
    "read",
    "select_rows",
    "train",
]

_HOMES = {
    ".batch": ["Batch"],
    ".commands.call": ["Run", "train"],
    ".data.bucketed": ["bucketed_loader"],
    ".data.fields": ["pack_collate"],
    ".data.sampler": ["BucketSampler"],
    ".data.vocabulary": ["Vocabulary"],
    ".formats": ["Sentence", "read"],
    ".formats.tagged": ["Entity", "Tagged"],
    ".model.encoder": ["Recurrent"],
    ".model.heads": ["Softmax"],
    ".nn.packing": ["Packing"],
    ".nn.sparse": ["select_rows"],
    ".scoring.evaluation": ["evaluate"],
    ".strategies": ["Plan"],
    ".tagger": ["Tagger", "load"],
    ".training.datamodule": ["TaggingData"],
    ".training.module": ["TaggingModule"],
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `padless --help` needn't wait for PyTorch."""
    if name == "nn":
        return import_module(".nn", __name__)
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "nn"]
