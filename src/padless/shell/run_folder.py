"""`RunFolder`, which reads, writes and locks a run's files, and `Job`, which describes a run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from padless.errors import ConfigError, ModelError
from padless.system import atomic
from padless.system.validation import check

# Seconds to wait for the lock. A killed run's DataLoader workers hold it for up to 5 more seconds.
LOCK_WAIT = 8
# The expected types of the values in run.json and in config.yaml.
RECORD_TYPES: dict[str, Any] = {
    "overrides": list[str],
    "status": str,
    "error": str | None,
    "task": str | None,
    "config_folders": list[str] | None,
}
CONFIG_TYPES = {
    "seed": int,
    "checkpoint_minutes": float,
    "data": dict,
    "model": dict,
    "trainer": dict,
}


class RunFolder:
    """The output folder of one training run, with the paths of its files."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.config_file = self.folder / "config.yaml"
        self.record_file = self.folder / "run.json"  # the overrides, the status and any error
        self.metrics_file = self.folder / "metrics.json"
        self.page = self.folder / "report.html"
        self.checkpoint = self.folder / "checkpoints" / "last.ckpt"
        self.best = self.checkpoint.with_name("best.ckpt")
        self.model = self.folder / "model"  # only for a task that exports a model, like the tagger
        self.weights = self.model / "weights.safetensors"

    def config(self) -> dict[str, Any]:
        """Return the contents of config.yaml."""
        return self._read(self.config_file, CONFIG_TYPES)

    def record(self) -> dict[str, Any]:
        """Return the contents of run.json."""
        return self._read(self.record_file, RECORD_TYPES)

    def metrics(self) -> dict[str, float]:
        """Return the contents of metrics.json."""
        return self._read(self.metrics_file, {}, default_type=float)

    def begin(self, job: "Job") -> None:
        """Write config.yaml, and write run.json with the status "running"."""
        record: dict[str, Any] = {"overrides": job.overrides, "status": "running", "task": job.task}
        if job.launch:
            record["launch"] = job.launch
        if job.config_folders:
            record["config_folders"] = job.config_folders
        self._write_json(self.record_file, record)
        atomic.write_text(self.config_file, OmegaConf.to_yaml(_escape_interpolations(job.config)))

    def record_early_failure(self, overrides: list[str], error: str) -> None:
        """Write run.json for a sweep's job that failed before `begin`, for `padless report`."""
        if not self.record_file.exists():
            record = {"overrides": overrides, "status": "failed", "error": error}
            self._write_json(self.record_file, record)

    def finish(self, metrics: dict[str, float]) -> None:
        """Write metrics.json, and mark the run as finished."""
        self._write_json(self.metrics_file, metrics)
        with suppress(OSError):
            self.page.unlink()  # A report.html from before a resume would show outdated scores.
        self.end("finished")

    def end(self, status: str, error: str | None = None) -> None:
        """Record the final status of a running run: "finished", "stopped" or "failed"."""
        record = self.record()
        # A resume that is rejected before it starts must leave the earlier status unchanged.
        if record["status"] == "running":
            self._write_json(self.record_file, {**record, "status": status, "error": error})

    def refuse_if_used(self) -> None:
        """Raise a `ConfigError` if a new run in this folder would overwrite something.

        The folder of a run that failed before it had any result may be used again.
        """
        protected = [self.checkpoint, self.metrics_file, self.weights, self.best]
        if not self.record_or_empty():  # No run has used the folder, so these are the user's files.
            protected += [self.config_file, self.record_file, self.page, self.model]
        for path in protected:
            if path.exists():
                raise ConfigError(
                    f"{path} exists, and a new run never overwrites results. Choose another "
                    f"folder (hydra.run.dir), or continue that run: resume={self.folder}"
                )

    def refuse_to_retrain(self, restarted: bool, advice: str) -> None:
        """Raise if resuming without a checkpoint, which starts over, would overwrite results."""
        # A job that a scheduler has restarted may overwrite weights: it may have been killed after
        # its first validation but before its first checkpoint.
        has_weights = self.weights.exists() or self.best.exists()
        if self.metrics_file.exists() or (has_weights and not restarted):
            raise ConfigError(
                f"can't resume: {self.checkpoint} is missing, and starting over would overwrite "
                f"the model. {advice}"
            )

    def record_or_empty(self) -> dict[str, Any]:
        """Return the contents of run.json, or `{}` if the file is missing or isn't a run's."""
        try:
            return self.record()
        except ModelError:
            return {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder, and lock it so that no other run writes to it during the block."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.folder / ".lock").acquire(timeout=LOCK_WAIT)
        except Timeout as error:
            raise ConfigError(
                f"{self.folder} is in use by a run that is still going. Wait for that run to end, "
                "or choose another hydra.run.dir"
            ) from error
        except OSError as error:
            raise ConfigError(f"can't write to {self.folder}: {error.strerror}") from error
        with lock:
            atomic.remove_leftovers(self.folder, self.checkpoint.parent, self.model)
            yield

    def _read(self, path: Path, types: dict[str, Any], default_type: Any = Any) -> dict[str, Any]:
        """Return the dict in a YAML or JSON file. Raise a `ModelError` if it's missing or damaged.

        Each value must have its key's type in `types`, or `default_type` for any other key.
        """
        try:
            if path.suffix == ".yaml":
                content: Any = OmegaConf.to_container(OmegaConf.load(path), resolve=True)
            else:
                content = json.loads(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError) as error:
            raise ModelError(
                f"{self.folder} is not a run folder: it has no {path.name}. Name the folder that "
                "training printed"
            ) from error
        except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
            raise ModelError(f"{path} is damaged: {' '.join(str(error).split())}") from error
        if not isinstance(content, dict) or not content:
            raise ModelError(f"{path} is damaged: expected a mapping of keys to values")
        try:
            for key in types | content:
                check(key, content.get(key), types.get(key, default_type))
        except ConfigError as error:
            raise ModelError(f"{path} is damaged: {error}") from error
        return content

    def _write_json(self, path: Path, content: dict[str, Any]) -> None:
        atomic.write_text(path, json.dumps(content, indent=2) + "\n")


@dataclass
class Job:
    """The description of one training run, as plain data that can be sent to another process."""

    folder: str  # the run folder
    config: dict[str, Any]  # resolved and validated
    overrides: list[str]
    resume: bool = False
    launch: str | None = None  # the `launch_id`, by which a restarted job recognizes its folder
    task: str = "own"  # a key of `TASKS` in tasks.py; "own" is the user's own model and data
    config_folders: list[str] = field(default_factory=list)  # from --config-dir or hydra.searchpath

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.folder)


def _escape_interpolations(config: Any) -> Any:
    """Escape `${` in a resolved config, so that a file name with `${` isn't resolved on loading."""
    if isinstance(config, dict):
        return {key: _escape_interpolations(value) for key, value in config.items()}
    if isinstance(config, list):
        return [_escape_interpolations(value) for value in config]
    return config.replace("${", "\\${") if isinstance(config, str) else config
