"""The tagger's subclasses of `Task`, which build a run's data and module and report its results."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

import lightning as L
import torch

from padless.errors import ConfigError
from padless.shell.reports.page import write_page
from padless.shell.run_folder import Job
from padless.shell.task import Task
from padless.system.notices import log
from padless.tagging.run import console_output
from padless.tagging.run.arguments import (
    class_and_extra_arguments,
    data_arguments,
    module_arguments,
    vocabulary_settings,
)
from padless.tagging.run.report_page import page_contents
from padless.tagging.run.run_init import RunInit
from padless.tagging.saved.save import save_weights
from padless.tagging.saved.score_names import check_direction
from padless.training.step_hooks import TokenProgress


class TaggingDataTask(Task):
    """A training run that uses `TaggingData` with a LightningModule of your own."""

    data_resumes_itself = True

    def build_data(self, **changes: Any) -> Any:
        """Build and set up the DataModule. `changes` override the arguments from the config.

        On a resume, raise if a split's sentences differ from those that the run began with.
        """
        data_class, extra_arguments = class_and_extra_arguments(self.config, "data")
        arguments = data_arguments(self.config) | self.vocabulary_arguments()
        data = data_class(**(arguments | extra_arguments | changes))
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
        """Return the arguments of `TaggingData` that build its vocabulary, or supply one."""
        return vocabulary_settings(self.config) | {"vectors": self.config["vectors"]}

    def has_test(self, module: L.LightningModule, data: Any) -> bool:
        return "test" in data.splits and super().has_test(module, data)

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict) -> None:
        """Store a hash of each split, so that a resumed run can detect changed data."""
        checkpoint.setdefault("padless", {})["data"] = self._fingerprints

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict) -> None:
        """Make the DataModule continue at the checkpoint's epoch and batch."""
        if position := checkpoint["padless"].get("position"):
            trainer.datamodule.load_state_dict({"position": position})


class TaggerTask(TaggingDataTask):
    """A training run of `TaggingModule` or a subclass.

    It supports `init_from`, saves `model/` with its model card, and reports tagging scores.
    """

    progress_class = TokenProgress
    reserved_checkpoint_names = ("last",)  # The best weights are saved in `model/`.
    instead_of_retraining = "To train it further in a new run, use init_from={folder}"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._module_class, self._extra_arguments = class_and_extra_arguments(self.config, "model")
        self._run_init = RunInit(self.config, self.run, self.checkpoint)

    def vocabulary_arguments(self) -> dict[str, Any]:
        return self._run_init.vocabulary_arguments

    def build_module(self, data: Any) -> Any:
        """Build the module. Raise if its network differs from the one that its config describes."""
        arguments = module_arguments(self.config)
        module = self._module_class.for_data(data, **arguments, **self._extra_arguments)
        self._run_init.prepare(module, data)
        is_subclass = self._module_class.__module__ != "padless.module"
        if is_subclass:
            rebuilt = module.blueprint.build(trust_code=True)
            if _architecture(module.network) != _architecture(rebuilt):
                raise ConfigError(
                    f"{self._module_class.__name__} changes `network`, so the saved model/ "
                    "couldn't be rebuilt from its config. Name your own parts in the config, as "
                    "with model.encoder._target_, and put other layers on the module itself."
                )
        return module

    def callbacks(self) -> list[L.Callback]:
        """Leave out the base class's `StepSeeds`, because the module seeds each step itself."""
        return [self.progress]

    def check_direction(self, key: str, metric: object, mode: object) -> None:
        """Also raise if a callback would maximise the tagger's loss, or minimise its scores."""
        check_direction(key, metric, mode)
        super().check_direction(key, metric, mode)

    def changes_buffers(self, module: L.LightningModule) -> bool:
        """Return True if the module has a buffer that may change, which DDP must keep in sync."""
        # Constant buffers: the mask of legal transitions, the statistics that standardise a
        # transformer's vectors, and the transformer's own buffers, such as its position ids.
        constants = (".legal", ".mean", ".scale")
        names = (name for name, _ in module.named_buffers() if ".inputs.transformer." not in name)
        return not all(name.endswith(constants) for name in names)

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict) -> None:
        """Also convert the best weights in a checkpoint from an older padless."""
        super().on_load_checkpoint(trainer, module, checkpoint)
        best = checkpoint["callbacks"].get("KeepBest", {})
        # Release 770c91b and earlier stored the network's state dict, instead of the module's.
        if "weights" in best:
            best["module_weights"] = {f"network.{n}": w for n, w in best["weights"].items()}

    def on_fit_start(self, trainer: L.Trainer, module: Any) -> None:
        """Write the config, and all of `model/` but the weights, with a card that has no scores."""
        if module.hparams["lr"] is not None:  # LearningRateFinder may have chosen the rate.
            self.config["optimizer"]["lr"] = module.hparams["lr"]
        super().on_fit_start(trainer, module)
        if trainer.is_global_zero:
            if self.checkpoint is None:
                module.blueprint.save(self.run.model)
            replace(module.card, scores={}).write(self.run.model, module.blueprint)

    def summary(self, trainer: Any, module: Any) -> list[tuple[str, str]]:
        """Return the rows of the table that is printed when training starts."""
        return console_output.summary(self.config, trainer, module)

    def format_epoch_metrics(self, epoch: dict[str, float]) -> Iterator[str]:
        """Yield the speed and the scores that are printed after an epoch."""
        yield f"{self.progress.metrics()['train/tokens_per_second']:,.0f} tokens/s"
        yield from console_output.epoch_scores(epoch)

    def save_best(self, trainer: L.Trainer, weights: dict[str, Any]) -> None:
        """Save the network's part of the module's state dict `weights` in `model/`."""
        network_weights = {
            name.removeprefix("network."): weight
            for name, weight in weights.items()
            if name.startswith("network.")
        }
        if trainer.is_global_zero:
            module: Any = trainer.lightning_module
            save_weights(self.run.model, module.blueprint, network_weights)
        # A subclass's weights outside `network` don't fit in `model/`, so write a checkpoint too.
        if len(network_weights) < len(weights):
            super().save_best(trainer, weights)

    def finish(self, module: Any, data: Any, scores: dict[str, float]) -> None:
        """Write the model card, metrics.json and report.html, and print the final scores."""
        module.card.scores = scores
        module.card.write(self.run.model, module.blueprint)
        # metrics.json leaves out the losses unless one is monitored, because their last digits
        # depend on the devices, unlike those of the scores. The logs still have the losses.
        monitored = self.config["monitor"]["metric"]
        kept = {k: v for k, v in scores.items() if not k.endswith("/loss") or k == monitored}
        metrics = kept | self.progress.metrics()
        self.run.finish(metrics)
        console_output.print_scores(metrics, self.config["keep"])
        progress = cast(TokenProgress, self.progress)
        contents = partial(page_contents, module, data, progress, metrics)
        write_page(self.run.page, contents, "tagging/run/page.html")
        _warn_if_forward_differs(module, data)
        console_output.print_next_steps(self.job, module.blueprint)


def _architecture(network: torch.nn.Module) -> list[Any]:
    """Return the network's layer types and tensor shapes, for comparing two networks."""
    return [*map(type, network.modules()), *(w.shape for w in network.state_dict().values())]


@torch.no_grad()
def _warn_if_forward_differs(module: Any, data: Any) -> None:
    """Warn if the module and its network, which is all that is saved, give different logits."""
    # One sentence is quick on the CPU. On a GPU, two passes could round differently.
    batch = data.splits["train"].collate(data.strategy)([0])
    module_logits = module.cpu().eval()(batch)
    network_logits = module.network(batch)
    if not (isinstance(module_logits, torch.Tensor) and torch.equal(module_logits, network_logits)):
        log.warning(
            "the module's forward differs from its network's, and model/ holds the network alone, "
            "so the saved model won't score as above. Make the change in padless/model/network.py, "
            "or in a head"
        )
