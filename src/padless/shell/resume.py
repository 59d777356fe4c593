"""From `resume=RUN` and other overrides to the job that continues that run."""

from pathlib import Path

from omegaconf import DictConfig

from padless.errors import ConfigError
from padless.shell.config.overrides import key_of
from padless.shell.config.resolve import resolve
from padless.shell.config.resume import merge_overrides, resumed_config
from padless.shell.folder import Job, RunFolder


def split_off_resume(overrides: list[str]) -> tuple[RunFolder | None, list[str]]:
    """The run that `resume=` names, if any, and the other overrides."""
    others = [override for override in overrides if key_of(override) != "resume"]
    named = [o.partition("=")[2] for o in overrides if o not in others and o != "resume=null"]
    if not named:
        return None, others
    path = Path(named[-1].strip("'\"")).expanduser().absolute()
    run = RunFolder(path.parent.parent if path.is_file() else path)
    if path.is_file() and path != run.checkpoint:
        raise ConfigError(
            "resume takes a run folder, and goes on from its own checkpoints/last.ckpt. "
            f"To start from other weights, use init_from={path}."
        )
    return run, others


class Resumption:
    def __init__(self, run: RunFolder, overrides: list[str]) -> None:
        self.run, self._saved = run, run.config()
        self.given = [
            override for override in overrides if not key_of(override).startswith("hydra")
        ]
        self._merged = merge_overrides(run.record()["overrides"], self.given)
        self.overrides = [o for o in self._merged if key_of(o) != "sweep"]  # for Hydra to compose

    def job(self, composed: DictConfig | None) -> Job:
        """With nothing `given`, the saved config is enough, even if conf/ has changed."""
        config = self._saved
        if composed is not None:
            config = resumed_config(config, resolve(composed), self.given)
        for split in ("train", "val", "test"):  # the folder may have moved, with its sentences
            kept = self.run.kept(split)
            if kept.exists() and Path(str(config["data"][split])).name == kept.name:
                config["data"][split] = str(kept)
        return Job(str(self.run.folder), config, self._merged, resume=True)
