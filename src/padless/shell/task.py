"""The `Task` class, which builds a run's data and model from the config and reports its results."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightning as L
import torch
from torch.nn.parameter import is_lazy

from padless.errors import ConfigError, ModelError
from padless.shell.checkpoint_files import load_checkpoint
from padless.shell.config.compose import unknown_key
from padless.shell.devices import choose_devices
from padless.shell.lightning_internals import is_overridden
from padless.shell.progress import Progress
from padless.shell.reports.page import logged_curves, write_page
from padless.shell.run_folder import Job
from padless.shell.seeds import StepSeeds
from padless.system.command_hints import short_path
from padless.system.instantiate import SPECIAL_KEYS, arguments_of, build, resolve_target
from padless.system.notices import log
from padless.system.plural import counted
from padless.system.tables import table


class Task(L.Callback):
    """Builds the DataModule and the LightningModule of a run, and prints and saves its results.

    This class relies only on Lightning's standard interfaces, so it suits any model. It is also a
    callback of the run's Trainer. The tagger subclasses it.
    """

    progress_class: type[Progress] = Progress
    # The run writes checkpoints with these names, so a `ModelCheckpoint` mustn't use them.
    reserved_checkpoint_names: tuple[str, ...] = ("last", "best")
    # The advice in the error for resuming a run that has results but no checkpoint.
    instead_of_retraining = "Start a new run instead."
    # True if the DataModule itself skips the batches that a resumed epoch has already trained on.
    data_resumes_itself = False

    def __init__(self, job: Job) -> None:
        self.job = job
        self.config = job.config
        self.run = job.run
        prints_epochs = self.config["trainer"]["enable_progress_bar"]
        self.progress = self.progress_class(self.format_epoch_metrics if prints_epochs else None)
        self.checkpoint: Path | None = None  # the checkpoint to resume from
        self.resumed: dict[str, Any] = {}  # that checkpoint's "padless" entry
        if job.resume and self.run.checkpoint.exists():
            self.checkpoint = self.run.checkpoint
            self.resumed = load_checkpoint(self.checkpoint)["padless"]
            self._check_resume()
        elif job.resume:
            advice = self.instead_of_retraining.format(folder=self.run.folder)
            self.run.refuse_to_retrain(restarted=job.launch is not None, advice=advice)

    def _check_resume(self) -> None:
        """Raise unless the checkpoint suits the configured number of devices and of epochs."""
        trainer_config = self.config["trainer"]
        if "position" not in self.resumed:
            raise ModelError(
                f"{self.checkpoint} is not the checkpoint that this run wrote: it doesn't record "
                "the epoch and batch to resume from"
            )
        ranks = choose_devices(trainer_config).count * trainer_config["num_nodes"]
        if self.resumed["ranks"] != ranks:
            raise ConfigError(
                f"can't resume on {counted(ranks, 'device')}: the run's batches were divided for "
                f"{counted(self.resumed['ranks'], 'device')}. Resume on a machine with that many "
                "devices visible, or start a new run."
            )
        epoch, batch = self.resumed["position"]
        epochs_begun = epoch + 1 if batch > 0 else epoch
        max_epochs = trainer_config["max_epochs"] or -1
        if 0 <= max_epochs < epochs_begun:
            raise ConfigError(
                "can't resume: trainer.max_epochs is below the "
                f"{counted(epochs_begun, 'epoch')} already begun"
            )

    def build_data(self) -> Any:
        """Return the LightningDataModule that `data._target_` names."""
        data = build("data", self.config["data"], as_hydra=True)
        return _require_type("data", data, L.LightningDataModule)

    def build_module(self, data: Any) -> Any:
        """Return the LightningModule that `model._target_` names.

        If the class has a `for_data` method, call `for_data(data, ...)` instead of the constructor,
        so that the model can take its sizes from the data.
        """
        node = self.config["model"]
        module_class = resolve_target("model", node)
        if not hasattr(module_class, "for_data"):
            return _require_type("model", build("model", node, as_hydra=True), L.LightningModule)
        parameters, takes_kwargs = _parameter_names(module_class.for_data)
        if takes_kwargs:  # Assume that `for_data` passes its `**kwargs` on to the constructor.
            constructor_parameters, takes_kwargs = _parameter_names(module_class)
            parameters += constructor_parameters
        if not takes_kwargs:
            for name in node:
                if name not in (*parameters, *SPECIAL_KEYS):
                    raise unknown_key(f"model.{name}", [f"model.{known}" for known in parameters])
        arguments, options = arguments_of("model", node, as_hydra=True)
        module = module_class.for_data(data, *arguments, **options)
        return _require_type("model", module, L.LightningModule)

    def callbacks(self) -> list[L.Callback]:
        """Return the callbacks that this task adds to the Trainer."""
        seeds = StepSeeds(self.config["seed"], skip_seen_batches=not self.data_resumes_itself)
        return [seeds, self.progress]

    def check_direction(self, key: str, metric: object, mode: object) -> None:
        """Raise if the callback at `key` watches `monitor.metric`, but not in `monitor.mode`."""
        monitor = self.config["monitor"]
        if metric == monitor["metric"] and mode != monitor["mode"]:
            raise ConfigError(
                f"{key}.mode is {mode}, but monitor.mode is {monitor['mode']} for {metric}. "
                "Set both to the same value."
            )

    def changes_buffers(self, module: L.LightningModule) -> bool:
        """Return True if DDP must broadcast the buffers in every step, as BatchNorm needs."""
        return True

    def has_test(self, module: L.LightningModule, data: Any) -> bool:
        """Return True if the module has a `test_step` and the DataModule has a test loader."""
        if is_overridden("test_dataloader", module):
            log.warning("the module's own test_dataloader isn't used. Move it to the DataModule")
        return is_overridden("test_step", module) and is_overridden("test_dataloader", data)

    def on_fit_start(self, trainer: L.Trainer, module: Any) -> None:
        """Save and log the config. Saving this late keeps the old config if a resume fails."""
        if self.resumed:
            epochs, batches = self.resumed["position"]
            log.info(
                "resuming after %s and %s",
                counted(epochs, "epoch"),
                counted(batches, "batch", "batches"),
            )
        if trainer.is_global_zero:
            self.run.begin(self.job)
            for logger in trainer.loggers:
                logger.log_hyperparams(self.config)

    def on_train_start(self, trainer: L.Trainer, module: Any) -> None:
        """Print the table that describes the run."""
        if trainer.is_global_zero:
            devices = f"{trainer.world_size} x {module.device.type}"
            devices += f", {counted(torch.get_num_threads(), 'thread')} each"
            rows = [
                *self.summary(trainer, module),
                ("devices", f"{devices}, {trainer.precision}"),
                ("folder", short_path(self.run.folder)),
            ]
            print(f"\n{table(rows, left=2)}\n", flush=True)

    def summary(self, trainer: Any, module: Any) -> list[tuple[str, str]]:
        """Return the `(label, text)` rows about the data and the model, for the opening table."""
        num_weights = sum(weight.numel() for weight in module.parameters() if not is_lazy(weight))
        return [
            ("data", type(trainer.datamodule).__name__),
            ("model", f"{type(module).__name__}, {counted(num_weights, 'weight')}"),
            ("monitor", "{metric}, {mode}".format(**self.config["monitor"])),
        ]

    def format_epoch_metrics(self, epoch: dict[str, float]) -> Iterator[str]:
        """Yield texts such as "val/loss 0.25" for the line that is printed after each epoch."""
        yield from (f"{key} {epoch[key]:.4g}" for key in self.progress.validation if key in epoch)

    def save_best(self, trainer: L.Trainer, weights: dict[str, Any]) -> None:
        """Save `weights` as checkpoints/best.ckpt. Every rank must call this method."""
        # `SafeCheckpointIO` writes the entries of `storage_options` into the checkpoint.
        entries = {"state_dict": weights}
        trainer.save_checkpoint(self.run.best, weights_only=True, storage_options=entries)

    def finish(self, module: Any, data: Any, scores: dict[str, float]) -> None:
        """Write metrics.json and report.html, and print the results. Only rank 0 calls this method.

        `scores` are the validation and test metrics of the weights that were kept.
        """
        epochs = self.progress.logged()
        last_epoch = epochs[-1] if epochs else {}
        training_metrics = {key: value for key, value in last_epoch.items() if key not in scores}
        metrics = scores | training_metrics | self.progress.metrics()
        self.run.finish(metrics)
        formatted = {key: f"{value:.4g}" for key, value in metrics.items()}
        print(f"\n{table(formatted.items())}\n", flush=True)
        curves = logged_curves(self.progress.steps, epochs)
        write_page(self.run.page, lambda: {"headline": formatted, "curves": curves})
        print(f"The {self.config['keep']} weights: {short_path(self.run.best)}")
        if self.run.page.exists():
            print(f"Curves: {short_path(self.run.page)}\n", flush=True)


def _parameter_names(function: Any) -> tuple[list[str], bool]:
    """Return the names of a function's parameters, and whether it takes `**kwargs`."""
    parameters = inspect.signature(function).parameters
    takes_kwargs = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return list(parameters), takes_kwargs


def _require_type(key: str, built: Any, expected: type) -> Any:
    """Return `built`, or raise a `ConfigError` if it isn't an instance of `expected`."""
    if not isinstance(built, expected):
        raise ConfigError(
            f"{key}._target_ must give a lightning.{expected.__name__}, "
            f"not a {type(built).__name__}"
        )
    return built
