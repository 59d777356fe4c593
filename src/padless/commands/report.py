"""Compare the runs of a sweep, grouped by their settings and averaged over seeds and folds.

usage: padless report runs=FOLDER [output=FOLDER]

Prints a table, and writes report.csv and report.svg to the output folder (default: runs=FOLDER).

Example:
  padless train -m strategy=pad,mask,pack seed=0,1,2 hydra.sweep.dir=sweeps/strategies
  padless report runs=sweeps/strategies
"""

import csv
import io
import math
import statistics
from dataclasses import dataclass, field

from padless.commands.arguments import Arguments
from padless.errors import ConfigError, ModelError
from padless.shell.config.overrides import key_of
from padless.shell.config.task_config import TaskConfig
from padless.shell.reports.bar_chart import Bar, bar_chart
from padless.shell.run_folder import RunFolder
from padless.system import atomic
from padless.system.command_hints import short_path
from padless.system.plural import counted
from padless.system.tables import escape_formula, printable, table
from padless.tasks import task_config, task_name

AVERAGED_KEYS = ("seed", "data.fold")  # Runs that differ only in these keys are averaged.


@dataclass
class RunGroup:
    """Runs that differ only in their seed or fold. Each group is one row of the report."""

    settings: tuple[str, ...]  # the group's value for each config key that varied
    task: TaskConfig = field(default_factory=TaskConfig)  # The task says how to format metrics.
    runs: list[dict[str, float]] = field(default_factory=list)  # each finished run's metrics
    failed: int = 0  # the number of runs that didn't finish

    def mean_and_std(self, metric: str) -> tuple[float | None, float | None]:
        """Return the mean and the sample standard deviation. Each is None with too few runs."""
        values = [run[metric] for run in self.runs if math.isfinite(run.get(metric, math.nan))]
        mean = statistics.mean(values) if values else None
        std = statistics.stdev(values) if len(values) > 1 else None
        return mean, std

    def format_metric(self, metric: str) -> str:
        """Return "mean ± std", or the mean alone, or "-" if no run has the metric."""
        spec = self.task.format_of(metric)
        parts = [format(value, spec) for value in self.mean_and_std(metric) if value is not None]
        return " ± ".join(parts) or "-"


def main(command_line: list[str]) -> None:
    """Print the table that compares the runs, and write report.csv and report.svg."""
    arguments = Arguments(command_line, ["runs", "output"], __doc__)
    folder = arguments.path("runs")
    runs = sorted((RunFolder(path.parent) for path in folder.rglob("run.json")), key=_sort_key)
    if not runs:
        problem = "holds no runs: there is no run.json in it or its subfolders"
        raise ConfigError(f"runs={folder} {problem if folder.is_dir() else 'is not a folder'}")
    keys, groups, failures = _group_runs(runs)

    headings = _metric_headings(groups)
    header = [*keys, "runs", *headings.values()]
    rows = [
        [*group.settings, len(group.runs), *map(group.format_metric, headings)] for group in groups
    ]
    print(table([header, *rows], left=len(keys)))
    if failures:
        print(f"\n{len(failures)} of {counted(len(runs), 'run')} did not finish:")
        print(table(failures, left=3))

    output = arguments.path("output") if "output" in arguments else folder
    atomic.write_text(output / "report.csv", _csv(keys, groups, headings))
    atomic.write_text(output / "report.svg", _plot(keys, groups, headings))
    print(f"\nWrote {output / 'report.csv'} and {output / 'report.svg'}")


def _sort_key(run: RunFolder) -> list[str]:
    """Return a key that sorts numbered folders numerically, so that job 2 comes before job 10."""
    return [part.zfill(9) if part.isdigit() else part for part in run.folder.parts]


def _group_runs(
    runs: list[RunFolder],
) -> tuple[list[str], list[RunGroup], list[tuple[str, str, str]]]:
    """Return the config keys that varied, a group for each combination of values, and failures.

    A failure is the folder, the overrides and the error of a run that didn't finish.
    """
    outcomes = []
    failures = []
    for run in runs:
        try:
            record = run.record()
            metrics = run.metrics() if record["status"] == "finished" else None
        except ModelError as error:
            failures.append((short_path(run.folder), "", str(error)))
            continue
        overrides = {
            key_of(item): item.partition("=")[2].strip("'") for item in record["overrides"]
        }
        outcomes.append((overrides, metrics, task_name(record)))
        if metrics is None:
            status = record["status"].replace("running", "still running, or killed")
            message = (record.get("error") or "").strip() or status
            cause = message.splitlines()[-1]  # A traceback ends with the exception.
            failures.append((short_path(run.folder), " ".join(record["overrides"]), cause))

    all_overrides = [outcome[0] for outcome in outcomes]
    all_keys = dict.fromkeys(key for overrides in all_overrides for key in overrides)
    varied_keys = []
    for key in all_keys:
        values = {overrides.get(key) for overrides in all_overrides}
        if key not in AVERAGED_KEYS and len(values) > 1:
            varied_keys.append(key)

    groups: dict[tuple[str, ...], RunGroup] = {}
    for overrides, metrics, task in outcomes:
        settings = tuple(overrides.get(key, "default") for key in varied_keys)
        group = groups.setdefault(settings, RunGroup(settings))
        if metrics is None:
            group.failed += 1
        else:
            group.runs.append(metrics)
            group.task = task_config(task)
    return varied_keys, list(groups.values()), failures


def _metric_headings(groups: list[RunGroup]) -> dict[str, str]:
    """Return the name of each metric to compare, mapped to its column heading."""
    headings: dict[str, str] = {}
    for group in groups:
        metric_names = dict.fromkeys(name for run in group.runs for name in run)
        headings |= group.task.headings(list(metric_names))
    return headings


def _csv(keys: list[str], groups: list[RunGroup], headings: dict[str, str]) -> str:
    """Return the text of report.csv, with a mean and a std column for each metric."""
    text = io.StringIO()
    writer = csv.writer(text)
    columns = [f"{metric}_{statistic}" for metric in headings for statistic in ("mean", "std")]
    writer.writerow([*map(_safe_cell, keys), "runs", "failed", *map(_safe_cell, columns)])
    for group in groups:
        values = [value for metric in headings for value in group.mean_and_std(metric)]
        writer.writerow([*map(_safe_cell, group.settings), len(group.runs), group.failed, *values])
    return text.getvalue()


def _safe_cell(cell: str) -> str:
    return escape_formula(printable(cell))


def _plot(keys: list[str], groups: list[RunGroup], headings: dict[str, str]) -> str:
    """Return the text of report.svg, with a panel for each metric and a bar for each group."""

    def bar(group: RunGroup, metric: str) -> Bar:
        mean, std = group.mean_and_std(metric)
        return Bar(abs(mean or 0), std or 0, group.format_metric(metric))

    labels = [", ".join(group.settings) or "all runs" for group in groups]
    panels = {name: [bar(group, metric) for group in groups] for metric, name in headings.items()}
    return bar_chart(", ".join(keys), labels, panels)
