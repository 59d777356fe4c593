"""The run folder: what is in it, and who may write to it."""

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

LOCK_WAIT = 8  # seconds; a killed run's loader workers take up to 5 to notice and let go
RECORD: dict[str, Any] = {"overrides": list[str], "status": str, "error": str | None}
RECORD |= {"task": str | None, "config_folders": list[str] | None}
CONFIG = {"seed": int, "checkpoint_minutes": float, "data": dict, "model": dict, "trainer": dict}


class RunFolder:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.config_file = self.folder / "config.yaml"
        self.record_file = self.folder / "run.json"  # the overrides, the status and any error
        self.metrics_file = self.folder / "metrics.json"
        self.page = self.folder / "report.html"
        self.checkpoint = self.folder / "checkpoints" / "last.ckpt"
        self.best = self.checkpoint.with_name("best.ckpt")
        self.model = self.folder / "model"  # for a task that saves a model of its own
        self.weights = self.model / "weights.safetensors"

    def config(self) -> dict[str, Any]:
        return self._read(self.config_file, CONFIG)

    def record(self) -> dict[str, Any]:
        return self._read(self.record_file, RECORD)

    def metrics(self) -> dict[str, float]:
        return self._read(self.metrics_file, {}, others=float)

    def begin(self, job: "Job") -> None:
        record = {"overrides": job.overrides, "status": "running", "task": job.task}
        optional = {"launch": job.launch, "config_folders": job.config_folders}
        self._write(self.record_file, record | {k: v for k, v in optional.items() if v})
        atomic.write_text(self.config_file, OmegaConf.to_yaml(_escaped(job.config)))

    def fail_unbegun(self, overrides: list[str], error: str) -> None:
        """Leave a trace of a sweep's job whose config was refused, for `padless report`."""
        if not self.record_file.exists():
            record = {"overrides": overrides, "status": "failed", "error": error}
            self._write(self.record_file, record)

    def finish(self, metrics: dict[str, float]) -> None:
        self._write(self.metrics_file, metrics)
        with suppress(OSError):
            self.page.unlink()  # from before a resume, so of other scores
        self.end("finished")

    def end(self, status: str, error: str | None = None) -> None:
        record = self.record()
        if record["status"] == "running":  # a refused resume leaves the record as it was
            self._write(self.record_file, {**record, "status": status, "error": error})

    def refuse_if_used(self) -> None:
        """A folder may be used again only if its run failed before it had any result."""
        results = [self.checkpoint, self.metrics_file, self.weights, self.best]
        if not self.own_record():
            results += [self.config_file, self.record_file, self.page, self.model]  # not ours
        if found := next((path for path in results if path.exists()), None):
            raise ConfigError(
                f"{found} exists, and a new run never overwrites results. "
                f"Choose another folder (hydra.run.dir), or continue that run: resume={self.folder}"
            )

    def refuse_to_retrain(self, restarted: bool, advice: str) -> None:
        """With no checkpoint, a resumed run begins again, and so it mustn't have a result."""
        # A job that is restarted may have been killed just after its first validation.
        has_weights = self.weights.exists() or self.best.exists()
        if self.metrics_file.exists() or (has_weights and not restarted):
            raise ConfigError(
                f"can't resume: {self.checkpoint} is missing, and starting over would overwrite "
                f"the model. {advice}"
            )

    def own_record(self) -> dict[str, Any]:
        """Empty, unless the folder has a run.json that a run wrote."""
        try:
            return self.record()
        except ModelError:
            return {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.folder / ".lock").acquire(timeout=LOCK_WAIT)
        except Timeout as error:
            raise ConfigError(f"{self.folder} is in use by a run that is still going") from error
        except OSError as error:
            raise ConfigError(f"can't write to {self.folder}: {error.strerror}") from error
        with lock:
            atomic.remove_leftovers(self.folder, self.checkpoint.parent, self.model)
            yield

    def _read(self, path: Path, kinds: dict[str, Any], others: Any = Any) -> dict[str, Any]:
        """`kinds` has the type of each known key's value."""
        try:
            if path.suffix == ".yaml":
                content: Any = OmegaConf.to_container(OmegaConf.load(path), resolve=True)
            else:
                content = json.loads(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError) as error:
            raise ModelError(f"{self.folder} is not a run folder: it has no {path.name}") from error
        except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
            raise ModelError(f"{path} is damaged: {' '.join(str(error).split())}") from error
        if not isinstance(content, dict) or not content:
            raise ModelError(f"{path} is damaged: it holds no keys")
        try:
            for key in kinds | content:
                check(key, content.get(key), kinds.get(key, others))
        except ConfigError as error:
            raise ModelError(f"{path} is damaged: {error}") from error
        return content

    def _write(self, path: Path, content: dict[str, Any]) -> None:
        atomic.write_text(path, json.dumps(content, indent=2) + "\n")


@dataclass
class Job:
    """One training run, as plain data that can be handed to another process."""

    folder: str
    config: dict[str, Any]
    overrides: list[str]
    resume: bool = False
    launch: str | None = None  # by this a scheduler's job knows its run, if it is started again
    task: str = "own"  # see tasks.py
    config_folders: list[str] = field(default_factory=list)  # those of --config-dir

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.folder)


def _escaped(config: Any) -> Any:
    """Escape `${` in a resolved config, or OmegaConf would resolve a user's file name again."""
    if isinstance(config, dict):
        return {key: _escaped(value) for key, value in config.items()}
    if isinstance(config, list):
        return [_escaped(value) for value in config]
    return config.replace("${", "\\${") if isinstance(config, str) else config
