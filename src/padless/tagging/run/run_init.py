"""What a run starts from: nothing, another run's model, or its own last checkpoint."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from padless.datamodule import TaggingData
from padless.errors import ConfigError
from padless.module import TaggingModule
from padless.shell.config.resolve import Config
from padless.shell.devices import own_device
from padless.shell.run_folder import RunFolder
from padless.system.cores import threads_per_rank
from padless.system.notices import log
from padless.system.validation import flatten
from padless.tagging.corpus.column_matching import match_heads, selected_tag_columns
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.corpus.vocabulary_config import VocabularyConfig
from padless.tagging.formats import ReadOptions
from padless.tagging.pretrained.vectors import Vectors
from padless.tagging.run.arguments import vocabulary_settings
from padless.tagging.run.config import read_options
from padless.tagging.run.init_from import copy_weights, without_stale_heads
from padless.tagging.saved.folder import ModelSpec
from padless.tagging.saved.load import load_model, load_spec

IN_A_RUN = ("model", "checkpoints", "last.ckpt")  # names that tell no model from another


class RunInit:
    def __init__(self, config: Config, run: RunFolder, checkpoint: Path | None) -> None:
        self.config = config
        self.vocabulary_arguments: dict[str, Any] = {}  # for TaggingData
        self._old: tuple[ModelSpec, dict[str, Tensor]] | None = None
        if checkpoint:
            self.vocabulary_arguments = {"vocabulary": self._resumed(run)}
        elif config["init_from"] is None:
            self.vocabulary_arguments = vocabulary_settings(config) | {"vectors": config["vectors"]}
        else:
            self._old = old, _ = self._open_model()
            grown = {"vocabulary": old.vocabulary, "grow": True}
            self.vocabulary_arguments = vocabulary_settings(config) | grown
        vocabulary: Any = self.vocabulary_arguments.get("vocabulary")
        if (vocabulary and vocabulary.transformer) or config.get("transformer", {}).get("model"):
            torch.set_num_threads(threads_per_rank())  # it may run before the Trainer sets them
            self.vocabulary_arguments["transformer_device"] = own_device(config["trainer"])

    def _resumed(self, run: RunFolder) -> Vocabulary:
        # Until its first validation, a fine-tuned transformer is in the checkpoint alone.
        is_tuned = self.config.get("transformer", {}).get("lr")
        vocabulary = load_spec(run.checkpoint if is_tuned else run.model).vocabulary
        if self._options().column_names != list(vocabulary.columns):
            raise ConfigError("can't resume with other tag columns, as each has its head")
        return vocabulary

    def prepare(self, module: TaggingModule, data: TaggingData) -> None:
        if self._old is not None:
            (old, weights), train = self._old, data.splits["train"].corpus
            places = match_heads(old.vocabulary, selected_tag_columns(train, self._options()))
            copy_weights(old.vocabulary, weights, module, places)
            if own := [n for n, _ in module.named_parameters() if not n.startswith("network.")]:
                log.warning("init_from gives the network alone, so %s start anew", ", ".join(own))
        module.card.credit = (self.config["data"]["corpus"] or {}).get("credit")
        if parent := self.config["init_from"]:
            names = (part for part in reversed(Path(parent).parts) if part not in IN_A_RUN)
            module.card.parent = next(names)

    def _options(self) -> ReadOptions:
        return ReadOptions(**read_options(self.config["data"]))

    def _open_model(self) -> tuple[ModelSpec, dict[str, Tensor]]:
        config = self.config
        old, network = load_model(config["init_from"], config["trust_code"])
        if config["vectors"]["file"] or config["vectors"]["model"]:
            _refuse_other_vectors(
                VocabularyConfig(vectors=config["vectors"]).tables(), old.vocabulary.vectors
            )
        if not old.vocabulary.features:  # features would widen the input of the trained encoder
            if config["vocabulary"]["gazetteers"]:
                raise ConfigError(
                    "vocabulary.gazetteers needs an init_from model that has features"
                )
            config["vocabulary"]["spelling_features"] = False  # so that config.yaml is true

        for option, value in old.splitting.items():
            config["data"][option] = config["data"].get(option) or value
        if old.vocabulary.feature_columns and not config["data"].get("feature_columns"):
            config["data"]["feature_columns"] = list(old.vocabulary.feature_columns)

        weights = network.state_dict()
        changed = replace(old, config=config["model"]).build(trust_code=True).state_dict()
        for name, tensor in changed.items():
            fits = name in weights and weights[name].shape == tensor.shape
            if not (fits or name.startswith("head.")):
                before, after = (flatten(c, "model.") for c in (old.config, config["model"]))
                new = " ".join(f"{k}={v}" for k, v in after.items() if before.get(k) != v)
                raise ConfigError(f"{new} doesn't fit the init_from model's {name}")
        if unused := [name for name in weights if name not in changed]:
            log.warning(
                "the new settings leave out %d of the model's tensors, such as %s",
                len(unused),
                unused[0],
            )
        return old, without_stale_heads(weights, changed)


def _refuse_other_vectors(named: Sequence[Vectors], own: Sequence[Vectors]) -> None:
    """An experiment may well name the very vectors that the model was trained with."""
    if len(named) != len(own) or not all(map(Vectors.is_like, named, own)):
        raise ConfigError(
            "vectors can't be changed with init_from, and the model was not trained with these. "
            "To keep what it has, set vectors.file=null vectors.model=null."
        )
