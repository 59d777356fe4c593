"""A run of the tagger: what it adds to the shell's `Task`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import lightning as L
import torch

from padless.errors import ConfigError
from padless.shell.reports.page import write_page
from padless.shell.run_folder import Job
from padless.shell.task import Task
from padless.system.notices import log
from padless.tagging.run import console_output
from padless.tagging.run.arguments import (
    class_and_own_keys,
    data_arguments,
    module_arguments,
    vocabulary_settings,
)
from padless.tagging.run.report_page import page_contents
from padless.tagging.run.run_init import RunInit
from padless.tagging.saved.folder import save_weights
from padless.tagging.saved.score_names import check_direction
from padless.training.step_hooks import TokenProgress


class TaggingDataTask(Task):
    """`TaggingData`, with a LightningModule of your own."""

    data_resumes_itself = True

    def build_data(self, **changes: Any) -> Any:
        kind, own = class_and_own_keys(self.config, "data")
        data = kind(**data_arguments(self.config) | self.vocabulary_arguments() | own | changes)
        data.setup()
        self._fingerprints = {name: split.corpus.fingerprint for name, split in data.splits.items()}
        saved = self.resumed.get("data", self._fingerprints)
        for split in saved | self._fingerprints:
            if saved.get(split) != self._fingerprints.get(split):
                raise ConfigError(
                    f"can't resume: the sentences of data.{split} have changed since the run "
                    "began. To train this model on other data, use init_from."
                )
        return data

    def vocabulary_arguments(self) -> dict[str, Any]:
        return vocabulary_settings(self.config) | {"vectors": self.config["vectors"]}

    def has_test(self, module: L.LightningModule, data: Any) -> bool:
        return "test" in data.splits and super().has_test(module, data)

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict) -> None:
        checkpoint.setdefault("padless", {})["data"] = self._fingerprints

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict) -> None:
        if position := checkpoint["padless"].get("position"):
            trainer.datamodule.load_state_dict({"position": position})


class TaggerTask(TaggingDataTask):
    """It starts from `init_from`, saves `model/` with its card, and reports on tags."""

    progress_class, own_checkpoints = TokenProgress, ("last",)
    instead_of_retraining = "To train it further in a new run, use init_from={folder}"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._class, self._own_keys = class_and_own_keys(self.config, "model")
        self._start = RunInit(self.config, self.run, self.checkpoint)

    def vocabulary_arguments(self) -> dict[str, Any]:
        return self._start.vocabulary_arguments

    def build_module(self, data: Any) -> Any:
        module = self._class.for_data(data, **module_arguments(self.config), **self._own_keys)
        self._start.prepare(module, data)
        is_subclass = self._class.__module__ != "padless.module"
        if is_subclass and _layout(module.network) != _layout(module.blueprint.build(True)):
            raise ConfigError(
                f"{self._class.__name__} changes `network`, which model/ then couldn't rebuild. "
                "Name your own parts in the config, and put other layers on the module itself."
            )
        return module

    def callbacks(self) -> list[L.Callback]:
        return [self.progress]  # The module seeds its own steps.

    def check_direction(self, key: str, metric: object, mode: object) -> None:
        check_direction(key, metric, mode)
        super().check_direction(key, metric, mode)

    def changes_buffers(self, module: L.LightningModule) -> bool:
        constants = (".legal", ".mean", ".scale")  # and a transformer's, such as its position ids
        names = (name for name, _ in module.named_buffers() if ".inputs.transformer." not in name)
        return not all(name.endswith(constants) for name in names)

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict) -> None:
        super().on_load_checkpoint(trainer, module, checkpoint)
        best = checkpoint["callbacks"].get("KeepBest", {})
        if "weights" in best:  # Release 770c91b and those before it kept the network's alone.
            best["module_weights"] = {f"network.{n}": w for n, w in best["weights"].items()}

    def on_fit_start(self, trainer: L.Trainer, module: Any) -> None:
        if module.hparams["lr"] is not None:  # LearningRateFinder may have chosen it.
            self.config["optimizer"]["lr"] = module.hparams["lr"]
        super().on_fit_start(trainer, module)
        if trainer.is_global_zero:
            if self.checkpoint is None:
                module.blueprint.save(self.run.model)
            replace(module.card, scores={}).write(self.run.model, module.blueprint)

    def summary(self, trainer: Any, module: Any) -> list[tuple[str, str]]:
        return console_output.summary(self.config, trainer, module)

    def epoch_figures(self, epoch: dict[str, float]) -> Iterator[str]:
        yield f"{self.progress.metrics()['train/tokens_per_second']:,.0f} tokens/s"
        yield from console_output.epoch_scores(epoch)

    def save_best(self, trainer: L.Trainer, weights: dict[str, Any]) -> None:
        start = "network."
        network = {
            name.removeprefix(start): w for name, w in weights.items() if name.startswith(start)
        }
        if trainer.is_global_zero:
            save_weights(self.run.model, network)
        if len(network) < len(weights):  # A subclass has weights that `model/` has no place for.
            super().save_best(trainer, weights)

    def finish(self, module: Any, data: Any, scores: dict[str, float]) -> None:
        run, monitored = self.run, self.config["monitor"]["metric"]
        module.card.scores = scores
        module.card.write(run.model, module.blueprint)
        # Losses are left to the logs: their last digits depend on the devices, unlike scores'.
        kept = {k: v for k, v in scores.items() if not k.endswith("/loss") or k == monitored}
        run.finish(metrics := kept | self.progress.metrics())
        console_output.print_scores(metrics, self.config["keep"])
        contents = partial(page_contents, module, data, self.progress, metrics)
        write_page(run.page, contents, "tagging/run/page.html")
        _warn_unless_network_is_all(module, data)
        console_output.print_next_steps(self.job, module.blueprint)


def _layout(network: torch.nn.Module) -> list[Any]:
    return [*map(type, network.modules()), *(w.shape for w in network.state_dict().values())]


@torch.no_grad()
def _warn_unless_network_is_all(module: Any, data: Any) -> None:
    batch = data.splits["train"].collate(data.strategy)([0])
    logits, saved = module.cpu().eval()(batch), module.network(batch)
    if not (isinstance(logits, torch.Tensor) and torch.equal(logits, saved)):
        log.warning(
            "the module's forward differs from its network's, and model/ holds the network alone, "
            "so it won't score as above. Make the change in model/network.py, or in a head"
        )
