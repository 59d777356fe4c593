"""How a run starts: from scratch, from another model (`init_from`), or from its own checkpoint."""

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
from padless.shell.devices import rank_device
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

# Every run folder has paths with these names, so they don't identify a model in a model card.
GENERIC_PATH_PARTS = ("model", "checkpoints", "last.ckpt")


class RunInit:
    """Chooses a run's vocabulary and, with `init_from`, gives the network its initial weights.

    `checkpoint` is the one to resume from, if any. With `init_from`, this edits `config` in place
    to match the model that is fine-tuned.
    """

    def __init__(self, config: Config, run: RunFolder, checkpoint: Path | None) -> None:
        self.config = config
        self.vocabulary_arguments: dict[str, Any] = {}  # Keyword arguments for `TaggingData`.
        # The spec and the state dict of the `init_from` model.
        self._parent: tuple[ModelSpec, dict[str, Tensor]] | None = None
        if checkpoint:
            self.vocabulary_arguments = {"vocabulary": self._resumed_vocabulary(run)}
        elif config["init_from"] is None:
            self.vocabulary_arguments = vocabulary_settings(config) | {"vectors": config["vectors"]}
        else:
            spec, weights = self._load_parent()
            self._parent = spec, weights
            extend_parent = {"vocabulary": spec.vocabulary, "grow": True}
            self.vocabulary_arguments = vocabulary_settings(config) | extend_parent
        vocabulary: Any = self.vocabulary_arguments.get("vocabulary")
        if (vocabulary and vocabulary.transformer) or config.get("transformer", {}).get("model"):
            # The transformer may run while the data loads, before the Trainer sets the threads.
            torch.set_num_threads(threads_per_rank())
            self.vocabulary_arguments["transformer_device"] = rank_device(config["trainer"])

    def _resumed_vocabulary(self, run: RunFolder) -> Vocabulary:
        """Load the run's own vocabulary, and raise if the config names other tag columns."""
        # Until the first validation, a fine-tuned transformer's weights are only in the checkpoint.
        is_fine_tuned = self.config.get("transformer", {}).get("lr")
        path = run.checkpoint if is_fine_tuned else run.model
        spec = load_spec(path)
        spec.check_transformer(path)
        vocabulary = spec.vocabulary
        # Both lists are empty for a single tag column. A change to that one changes the data's
        # fingerprint, which is checked when the checkpoint is loaded.
        if self._read_options().column_names != list(vocabulary.columns):
            raise ConfigError(
                "can't resume with other tag columns (data.tag_column), as the model has a head "
                "for each. To train this model on other columns, use init_from."
            )
        return vocabulary

    def prepare(self, module: TaggingModule, data: TaggingData) -> None:
        """Copy any `init_from` weights into `module`, and note the run's sources in its card."""
        if self._parent is not None:
            spec, weights = self._parent
            tag_columns = selected_tag_columns(data.splits["train"].corpus, self._read_options())
            copy_weights(
                spec.vocabulary, weights, module, match_heads(spec.vocabulary, tag_columns)
            )
            outside = [
                name for name, _ in module.named_parameters() if not name.startswith("network.")
            ]
            if outside:
                log.warning(
                    "init_from loads only the module's `network`, so training starts anew for %s",
                    ", ".join(outside),
                )
        module.card.credit = (self.config["data"]["corpus"] or {}).get("credit")
        if self.config["init_from"]:
            # The name of "runs/first/model" is "first".
            parts = reversed(Path(self.config["init_from"]).parts)
            module.card.parent = next(part for part in parts if part not in GENERIC_PATH_PARTS)

    def _read_options(self) -> ReadOptions:
        return ReadOptions(**read_options(self.config["data"]))

    def _load_parent(self) -> tuple[ModelSpec, dict[str, Tensor]]:
        """Return the `init_from` model's spec and reusable weights. Raise if the config clashes."""
        config = self.config
        spec, network = load_model(config["init_from"], config["trust_code"])
        if config["vectors"]["file"] or config["vectors"]["model"]:
            _refuse_other_vectors(
                VocabularyConfig(vectors=config["vectors"]).tables(), spec.vocabulary.vectors
            )
        # Features can't be added to a model that has none: they would widen its encoder's input.
        if not spec.vocabulary.features:
            if config["vocabulary"]["gazetteers"]:
                raise ConfigError(
                    "vocabulary.gazetteers needs an init_from model that has features: one that "
                    "was trained with gazetteers or with vocabulary.spelling_features=true"
                )
            config["vocabulary"]["spelling_features"] = False  # Keep config.yaml truthful.

        # Inherit how the model splits raw text, and its feature columns, unless they are set.
        for option, value in spec.splitting.items():
            config["data"][option] = config["data"].get(option) or value
        if spec.vocabulary.feature_columns and not config["data"].get("feature_columns"):
            config["data"]["feature_columns"] = list(spec.vocabulary.feature_columns)

        # Build the new `model` config with the old vocabulary. Only its head may lack old weights.
        weights = network.state_dict()
        new_weights = replace(spec, config=config["model"]).build(trust_code=True).state_dict()
        for name, tensor in new_weights.items():
            fits = name in weights and weights[name].shape == tensor.shape
            if not (fits or name.startswith("head.")):
                before = flatten(spec.config, "model.")
                after = flatten(config["model"], "model.")
                changes = " ".join(f"{k}={v}" for k, v in after.items() if before.get(k) != v)
                raise ConfigError(
                    f"{changes} doesn't fit the init_from model's {name}: that tensor is missing, "
                    "or has another shape. Keep the model's own settings, or leave out init_from."
                )
        if unused := [name for name in weights if name not in new_weights]:
            log.warning(
                "with init_from, the new settings leave out %d of the model's tensors, such as %s",
                len(unused),
                unused[0],
            )
        return spec, without_stale_heads(weights, new_weights)


def _refuse_other_vectors(configured: Sequence[Vectors], trained: Sequence[Vectors]) -> None:
    """Raise if the config names other pretrained vectors than the model was trained with.

    Naming the same vectors is allowed, since one experiment file may serve both runs.
    """
    if len(configured) != len(trained) or not all(map(Vectors.matches, configured, trained)):
        raise ConfigError(
            "vectors can't be changed with init_from, and the model was not trained with these. "
            "To keep the model's own vectors, set vectors.file=null vectors.model=null."
        )
