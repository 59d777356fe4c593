"""A run of any LightningModule and LightningDataModule: how it is built, and how it reports."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightning as L
import torch
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch.nn.parameter import is_lazy

from padless.errors import ConfigError, ModelError
from padless.shell.checkpoint_files import load_checkpoint
from padless.shell.config.compose import unknown_key
from padless.shell.devices import choose_devices
from padless.shell.progress import Progress
from padless.shell.reports.page import logged_curves, write_page
from padless.shell.run_folder import Job
from padless.shell.seeds import StepSeeds
from padless.system.command_hints import short_path
from padless.system.instantiate import DIRECTIONS, arguments_of, build, resolve_target
from padless.system.notices import log
from padless.system.tables import table


class Task(L.Callback):
    """This uses Lightning's own interfaces alone. The tagger's task is a subclass."""

    progress_class: type[Progress] = Progress
    own_checkpoints: tuple[str, ...] = ("last", "best")
    instead_of_retraining = "Start a new run instead."
    data_resumes_itself = False  # True if the DataModule starts at the saved position.

    def __init__(self, job: Job) -> None:
        self.job, self.config, self.run = job, job.config, job.run
        shown = self.config["trainer"]["enable_progress_bar"]
        self.progress = self.progress_class(self.epoch_figures if shown else None)
        self.checkpoint: Path | None = None  # the one to resume from
        self.resumed: dict[str, Any] = {}  # what the run has noted in it
        if job.resume and self.run.checkpoint.exists():
            self.checkpoint = self.run.checkpoint
            self.resumed = load_checkpoint(self.checkpoint)["padless"]
            self._check_resume()
        elif job.resume:
            advice = self.instead_of_retraining.format(folder=self.run.folder)
            self.run.refuse_to_retrain(job.launch is not None, advice)

    def _check_resume(self) -> None:
        trainer, saved = self.config["trainer"], self.resumed
        if "position" not in saved:
            raise ModelError(f"{self.checkpoint} is not the checkpoint that this run wrote")
        if saved["ranks"] != (ranks := choose_devices(trainer).count * trainer["num_nodes"]):
            raise ConfigError(
                f"can't resume on {ranks} devices: the run's batches are cut for "
                f"{saved['ranks']} (trainer.devices)"
            )
        epoch, batch = saved["position"]
        if 0 <= (trainer["max_epochs"] or -1) < (begun := epoch + (batch > 0)):
            raise ConfigError(
                f"can't resume: trainer.max_epochs is below the {begun} already begun"
            )

    def build_data(self) -> Any:
        data = build("data", self.config["data"], as_hydra=True)
        return _of_class("data", data, L.LightningDataModule)

    def build_module(self, data: Any) -> Any:
        """A class with a `for_data` method is built through it, so it can take the data's sizes."""
        node = self.config["model"]
        kind = resolve_target("model", node)
        if not hasattr(kind, "for_data"):
            return _of_class("model", build("model", node, as_hydra=True), L.LightningModule)
        known, passes_on = _parameters(kind.for_data)
        if passes_on:
            more, passes_on = _parameters(kind)
            known += more
        for name in () if passes_on else node:
            if name not in (*known, *DIRECTIONS):
                raise unknown_key(f"model.{name}", [f"model.{name}" for name in known])
        arguments, options = arguments_of("model", node, as_hydra=True)
        return _of_class("model", kind.for_data(data, *arguments, **options), L.LightningModule)

    def callbacks(self) -> list[L.Callback]:
        return [StepSeeds(self.config["seed"], not self.data_resumes_itself), self.progress]

    def check_direction(self, key: str, metric: object, mode: object) -> None:
        """Refuse a callback that would look for the worst value of the monitored metric."""
        monitor = self.config["monitor"]
        if metric == monitor["metric"] and mode != monitor["mode"]:
            raise ConfigError(
                f"{key}.mode is {mode}, but monitor.mode is {monitor['mode']} for {metric}"
            )

    def changes_buffers(self, module: L.LightningModule) -> bool:
        """True if DDP must send the buffers to all ranks in each step, as BatchNorm needs."""
        return True

    def has_test(self, module: L.LightningModule, data: Any) -> bool:
        if is_overridden("test_dataloader", module):
            log.warning("the module's own test_dataloader isn't used. Move it to the DataModule")
        return is_overridden("test_step", module) and is_overridden("test_dataloader", data)

    def on_fit_start(self, trainer: L.Trainer, module: Any) -> None:
        """Write the config only now that Lightning has accepted the run."""
        if self.resumed:
            log.info("resuming after %d epochs and %d batches", *self.resumed["position"])
        if trainer.is_global_zero:
            self.run.begin(self.job)
            for logger in trainer.loggers:
                logger.log_hyperparams(self.config)

    def on_train_start(self, trainer: L.Trainer, module: Any) -> None:
        if trainer.is_global_zero:
            devices = f"{trainer.world_size} x {module.device.type}"
            devices += f", {torch.get_num_threads()} threads each"
            rows = [
                *self.summary(trainer, module),
                ("devices", f"{devices}, {trainer.precision}"),
                ("folder", short_path(self.run.folder)),
            ]
            print(f"\n{table(rows, left=2)}\n", flush=True)

    def summary(self, trainer: Any, module: Any) -> list[tuple[str, str]]:
        weights = sum(weight.numel() for weight in module.parameters() if not is_lazy(weight))
        return [
            ("data", type(trainer.datamodule).__name__),
            ("model", f"{type(module).__name__}, {weights:,} weights"),
            ("monitor", "{metric}, {mode}".format(**self.config["monitor"])),
        ]

    def epoch_figures(self, epoch: dict[str, float]) -> Iterator[str]:
        yield from (f"{key} {epoch[key]:.4g}" for key in self.progress.validation if key in epoch)

    def save_best(self, trainer: L.Trainer, weights: dict[str, Any]) -> None:
        """Every rank calls this."""
        replaced = {"state_dict": weights}
        trainer.save_checkpoint(self.run.best, weights_only=True, storage_options=replaced)

    def finish(self, module: Any, data: Any, scores: dict[str, float]) -> None:
        """`scores` are the best weights' on validation and test. Only rank 0 calls this."""
        epochs = self.progress.logged()
        last = epochs[-1] if epochs else {}
        training = {key: value for key, value in last.items() if key not in scores}
        metrics = scores | training | self.progress.metrics()
        self.run.finish(metrics)
        figures = {key: f"{value:.4g}" for key, value in metrics.items()}
        print(f"\n{table(figures.items())}\n", flush=True)
        curves = logged_curves(self.progress.steps, epochs)
        write_page(self.run.page, lambda: {"headline": figures, "curves": curves})
        print(f"The {self.config['keep']} weights: {short_path(self.run.best)}")
        if self.run.page.exists():
            print(f"Curves: {short_path(self.run.page)}\n", flush=True)


def _parameters(function: Any) -> tuple[list[str], bool]:
    """The names that it takes, and whether it takes any others too."""
    found = inspect.signature(function).parameters
    return list(found), any(each.kind is each.VAR_KEYWORD for each in found.values())


def _of_class(key: str, built: Any, kind: type) -> Any:
    if not isinstance(built, kind):
        raise ConfigError(
            f"{key}._target_ must give a lightning.{kind.__name__}, not a {type(built).__name__}"
        )
    return built
