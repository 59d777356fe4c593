"""A run's report.html: its results, and its learning curves."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from padless.errors import PadlessError
from padless.shell.reports.templates import render
from padless.system import atomic
from padless.system.notices import log

POINTS = 200
LINES = {"train": "training", "val": "validation"}


class Curve(NamedTuple):
    title: str
    unit: str  # of the x axis
    lines: dict[str, dict[int, float]]  # the points of "training" and of "validation"
    style: str = "%.4g"


def write_page(
    path: Path, contents: Callable[[], dict[str, Any]], template: str = "shell/reports/run.html"
) -> None:
    """The results are saved by now, so a lack of memory or disk here doesn't fail the run."""
    try:
        atomic.write_text(path, render(template, name=path.parent.name, **contents()))
    except (PadlessError, MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "allocate" not in str(error):
            raise  # This isn't PyTorch running out of memory, so it is a bug.
        cause = error if isinstance(error, PadlessError) else "it needs too much memory"
        log.warning("the model and its scores are saved, but there is no %s: %s", path.name, cause)


def logged_curves(steps: dict[int, float], epochs: list[dict[str, float]]) -> list[Curve]:
    """A curve for each metric. `train/loss` and `val/loss` share one, as do other such pairs."""
    curves: dict[str, dict[str, dict[int, float]]] = {}
    for number, epoch in enumerate(epochs, 1):
        for key in (key for key in epoch if math.isfinite(epoch[key])):
            split, _, name = key.partition("/")
            lines = curves.setdefault(name if name and split in LINES else key, {})
            lines.setdefault(LINES.get(split, "validation"), {})[number] = epoch[key]
    by_step = Curve("Training loss, by step", "step", {"training": downsample(steps)})
    return [by_step, *(Curve(f"{name}, by epoch", "epoch", curves[name]) for name in curves)]


def downsample(points: dict[int, float]) -> dict[int, float]:
    """A long run's neighbouring points are averaged, so that the page stays small."""
    parts = np.array_split(np.array([*points.items()]), min(len(points), POINTS)) if points else []
    return {int(part[-1, 0]): float(part[:, 1].mean()) for part in parts}
