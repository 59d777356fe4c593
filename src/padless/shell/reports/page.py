"""Writing a run's report.html, which shows its final metrics and its learning curves."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from padless.errors import PadlessError
from padless.shell.reports.templates import render
from padless.system import atomic
from padless.system.notices import log

MAX_POINTS = 200  # per curve of the loss by step
LINE_NAMES = {"train": "training", "val": "validation"}  # by the prefix of a metric's name


class Curve(NamedTuple):
    """One line chart of report.html."""

    title: str
    x_label: str  # "step" or "epoch"
    lines: dict[str, dict[int, float]]  # the {x: y} points of "training", "validation" or both
    y_format: str = "%.4g"


def write_page(
    path: Path, contents: Callable[[], dict[str, Any]], template: str = "shell/reports/run.html"
) -> None:
    """Render the template with the values that `contents()` returns, and write it to `path`.

    Running out of memory or disk space only logs a warning, as the run's results are already saved.
    """
    try:
        atomic.write_text(path, render(template, name=path.parent.name, **contents()))
    except (PadlessError, MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "allocate" not in str(error):
            raise  # Any RuntimeError other than PyTorch's out-of-memory error is a bug.
        cause = error if isinstance(error, PadlessError) else "it needs too much memory"
        log.warning("the model and its scores are saved, but there is no %s: %s", path.name, cause)


def logged_curves(steps: dict[int, float], epochs: list[dict[str, float]]) -> list[Curve]:
    """Return a chart of the training loss by step, and then a chart of each metric by epoch.

    A pair of metrics such as `train/loss` and `val/loss` shares one chart.
    """
    lines_by_metric: dict[str, dict[str, dict[int, float]]] = {}
    for epoch_number, metrics in enumerate(epochs, 1):
        for key, value in metrics.items():
            if not math.isfinite(value):
                continue
            split, _, name = key.partition("/")
            metric = name if name and split in LINE_NAMES else key
            line_name = LINE_NAMES.get(split, "validation")
            lines = lines_by_metric.setdefault(metric, {})
            lines.setdefault(line_name, {})[epoch_number] = value
    curves = [Curve("Training loss, by step", "step", {"training": downsample(steps)})]
    for metric, lines in lines_by_metric.items():
        curves.append(Curve(f"{metric}, by epoch", "epoch", lines))
    return curves


def downsample(points: dict[int, float]) -> dict[int, float]:
    """Average neighbouring points down to at most `MAX_POINTS`, so that the page stays small."""
    if not points:
        return {}
    pairs = np.array(list(points.items()))  # [points, 2]: each row is (x, y)
    chunks = np.array_split(pairs, min(len(points), MAX_POINTS))
    return {int(chunk[-1, 0]): float(chunk[:, 1].mean()) for chunk in chunks}
