"""The part of `TaggingModule` that a fork rarely changes: hyperparameters, saving and loading."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch

from padless.batch import Batch
from padless.datamodule import TaggingData
from padless.errors import ConfigError, ModelError
from padless.model.build import model_config
from padless.model.network import Network
from padless.shell import lightning_internals
from padless.strategies import STRATEGIES, Pack, Strategy
from padless.system.instantiate import resolve_target
from padless.tagging.corpus.encoding import collate_sentences
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.saved import checkpoint as saved
from padless.tagging.saved.folder import ModelSpec, save_model
from padless.tagging.saved.model_card import ModelCard
from padless.training.step_hooks import StepHooks


class TaggingBase(StepHooks):
    network: Network

    def __init__(self, vocabulary: Vocabulary, settings: dict[str, Any], has_seed: bool) -> None:
        super().__init__()
        self.vocabulary, self._settings, self._has_seed = vocabulary, settings, has_seed
        self.padding_strategy: Strategy = Pack()  # that of the training data, for `collate`
        self.scores: dict[str, dict[str, float]] = {}  # each split's latest
        self.card = ModelCard()

    def build_network(self, trust_code: bool) -> Network:
        with torch.random.fork_rng(devices=[], enabled=self._has_seed):
            if self._has_seed:
                torch.default_generator.manual_seed(self.hparams["seed"])
            return self.blueprint.build(trust_code)

    def log_scores(self, split: str, scores: Mapping[str, float]) -> None:
        """Log scores that all ranks share, `f1` as `val/f1`, and keep them for the model card."""
        self.scores[split] = {f"{split}/{name}": value for name, value in scores.items()}
        if not self.trainer.sanity_checking:
            self.card.add_scores(self.scores[split], self.network)
            self.card.data[split] = self.describe_data().get(split, "a DataLoader")
        dtype = torch.float32 if self.device.type == "mps" else torch.float64  # to lose no digit
        for key, score in self.scores[split].items():
            value = torch.tensor(score, dtype=dtype, device=self.device)
            shown = key in ("val/loss", "val/score")
            self.log(key, value, prog_bar=shown, batch_size=1, sync_dist=True, reduce_fx="max")

    def describe_data(self) -> dict[str, str]:
        data = getattr(self.trainer, "datamodule", None)
        return data.describe() if isinstance(data, TaggingData) else {}

    def on_train_start(self) -> None:
        self.card.data = self.describe_data() or {"train": "a DataLoader"}
        if isinstance(data := getattr(self.trainer, "datamodule", None), TaggingData):
            self.padding_strategy = data.strategy

    @property
    def collate(self) -> Callable[[Sequence[Any]], Batch]:
        """A `collate_fn` for your own DataLoader of `(tokens, tags)` pairs, or of tokens alone."""
        return partial(collate_sentences, self.vocabulary, self.padding_strategy)

    @property
    def blueprint(self) -> ModelSpec:
        return ModelSpec(model_config(self.hparams), self.vocabulary, self.hparams["reading"])

    def save(self, folder: str | Path) -> None:
        """Write the model, as it is now, for `padless.load` and the commands."""
        names = [name for name in ("embedder", "inputs", "encoder") if self.hparams[name]]
        parts = [(name, getattr(self.network, name)) for name in names]
        for name, part in [*parts, *(("head", head) for head in self.network.heads)]:
            if type(part) is not resolve_target(name, self.hparams[name]):
                raise ConfigError(f"network.{name} was replaced, so give its class as {name}=")
        save_model(Path(folder), self.blueprint, saved.network_weights(self.state_dict()))
        self.card.add_scores({}, self.network)
        self.card.write(Path(folder), self.blueprint)

    def save_hyperparameters(self, *names: Any, ignore: Any = None, **options: Any) -> None:
        """Lightning's, but ours stay plain data, also if a subclass calls this again."""
        ignored = [ignore] if isinstance(ignore, str) else list(ignore or ())
        options.setdefault("frame", sys._getframe(1))
        super().save_hyperparameters(
            *names, ignore=[*ignored, "vocabulary", "trust_code"], **options
        )
        self.hparams.update(self._settings)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved.add_vocabulary(checkpoint, self.vocabulary)
        checkpoint["lazy_adam"], checkpoint["card"] = self.is_lazy, asdict(self.card)
        for name, kind in STRATEGIES.items():
            if type(self.padding_strategy) is kind:
                checkpoint["padding_strategy"] = name, asdict(self.padding_strategy)
        lightning_internals.drop_swa_function(checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if saved.has_other_vocabulary(checkpoint, self.vocabulary):
            raise ModelError(
                "the checkpoint's weights are for another vocabulary than this module's. "
                "Make the module with TaggingModule.load_from_checkpoint."
            )
        self.card = ModelCard(**checkpoint.get("card", {}))
        name, options = checkpoint.get("padding_strategy", ("pack", {}))
        self.padding_strategy = STRATEGIES[name](**options)
        stored = checkpoint.get("hyper_parameters", {})
        if stored.get("seed") is not None and not self._has_seed:
            self.hparams["seed"] = stored["seed"]  # so that dropout goes on as it would have
        if self.hparams["lazy_adam"] == "auto" and not checkpoint.get("lazy_adam"):
            self.hparams["lazy_adam"] = False  # A run that began with dense updates keeps them.

    @classmethod
    def load_from_checkpoint(
        cls, checkpoint_path: Any, *args: Any, trust_code: bool = False, **settings: Any
    ) -> Any:
        """Lightning's, with no data. Classes from outside padless need `trust_code`."""
        stored = saved.module_arguments(checkpoint_path, settings.get("weights_only") is not False)
        if "optimizer" in settings:
            stored["lr"] = None  # Another optimizer brings its own rate.
        settings = {"weights_only": True, **stored, **settings, "trust_code": trust_code}
        return super().load_from_checkpoint(checkpoint_path, *args, **settings)
