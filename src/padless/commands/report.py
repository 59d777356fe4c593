"""Compare the runs of a sweep: grouped by what varied, and averaged over seeds and folds.

usage: padless report runs=FOLDER [output=FOLDER]

It prints a table, and writes report.csv and report.svg, by default beside the runs.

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
from padless.system.tables import escape_formula, printable, table
from padless.tasks import task_config, task_name

REPEATS = ("seed", "data.fold")  # runs that differ in these alone are averaged


@dataclass
class Group:
    settings: tuple[str, ...]
    task: TaskConfig = field(default_factory=TaskConfig)  # It formats this group's metrics.
    runs: list[dict[str, float]] = field(default_factory=list)  # the metrics of those that finished
    failed: int = 0

    def spread(self, metric: str) -> tuple[float | None, float | None]:
        """The mean and the sample standard deviation, where there are enough runs for them."""
        values = [run[metric] for run in self.runs if math.isfinite(run.get(metric, math.nan))]
        mean = statistics.mean(values) if values else None
        return mean, statistics.stdev(values) if len(values) > 1 else None

    def shown(self, metric: str) -> str:
        style = self.task.format_of(metric)
        figures = [format(figure, style) for figure in self.spread(metric) if figure is not None]
        return " ± ".join(figures) or "-"


def main(command_line: list[str]) -> None:
    arguments = Arguments(command_line, ["runs", "output"], __doc__)
    folder = arguments.path("runs")
    runs = sorted((RunFolder(path.parent) for path in folder.rglob("run.json")), key=_in_job_order)
    if not runs:
        raise ConfigError(
            f"runs={folder} " + ("holds no runs" if folder.is_dir() else "is no folder")
        )
    keys, groups, failures = _grouped(runs)

    measures = _measures(groups)
    header = [*keys, "runs", *measures.values()]
    rows = [[*group.settings, len(group.runs), *map(group.shown, measures)] for group in groups]
    print(table([header, *rows], left=len(keys)))
    if failures:
        print(f"\n{len(failures)} of {len(runs)} runs did not finish:\n{table(failures, left=3)}")

    output = arguments.path("output") if "output" in arguments else folder
    atomic.write_text(output / "report.csv", _csv(keys, groups, measures))
    atomic.write_text(output / "report.svg", _plot(keys, groups, measures))
    print(f"\nWrote {output / 'report.csv'} and {output / 'report.svg'}")


def _in_job_order(run: RunFolder) -> list[str]:
    return [part.zfill(9) if part.isdigit() else part for part in run.folder.parts]


def _grouped(runs: list[RunFolder]) -> tuple[list[str], list[Group], list[tuple[str, str, str]]]:
    """The keys that varied, a group for each of their combinations, and the unfinished runs."""
    outcomes, failures = [], []
    for run in runs:
        try:
            record = run.record()
            metrics = run.metrics() if record["status"] == "finished" else None
        except ModelError as error:
            failures.append((short_path(run.folder), "", str(error)))
            continue
        overrides = {key_of(o): o.partition("=")[2].strip("'") for o in record["overrides"]}
        outcomes.append((overrides, metrics, task_name(record)))
        if metrics is None:
            status = record["status"].replace("running", "still running, or killed")
            cause = ((record.get("error") or "").strip() or status).splitlines()[-1]
            failures.append((short_path(run.folder), " ".join(record["overrides"]), cause))

    named = dict.fromkeys(
        key for overrides, *_ in outcomes for key in overrides if key not in REPEATS
    )
    keys = [key for key in named if len({overrides.get(key) for overrides, *_ in outcomes}) > 1]
    groups: dict[tuple[str, ...], Group] = {}
    for overrides, metrics, task in outcomes:
        settings = tuple(overrides.get(key, "default") for key in keys)
        group = groups.setdefault(settings, Group(settings))
        if metrics is None:
            group.failed += 1
        else:
            group.runs.append(metrics)
            group.task = task_config(task)
    return keys, list(groups.values()), failures


def _measures(groups: list[Group]) -> dict[str, str]:
    """Each metric to compare, and its heading."""
    measures: dict[str, str] = {}
    for group in groups:
        found = dict.fromkeys(key for run in group.runs for key in run)
        measures |= group.task.headings(list(found))
    return measures


def _csv(keys: list[str], groups: list[Group], measures: dict[str, str]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    figures = [f"{metric}_{part}" for metric in measures for part in ("mean", "std")]
    writer.writerow([*map(_as_text, keys), "runs", "failed", *map(_as_text, figures)])
    for group in groups:
        spreads = [figure for metric in measures for figure in group.spread(metric)]
        writer.writerow([*map(_as_text, group.settings), len(group.runs), group.failed, *spreads])
    return text.getvalue()


def _as_text(cell: str) -> str:
    return escape_formula(printable(cell))


def _plot(keys: list[str], groups: list[Group], measures: dict[str, str]) -> str:
    def bar(group: Group, metric: str) -> Bar:
        mean, deviation = group.spread(metric)
        return Bar(abs(mean or 0), deviation or 0, group.shown(metric))

    labels = [", ".join(group.settings) or "all runs" for group in groups]
    panels = {name: [bar(group, metric) for group in groups] for metric, name in measures.items()}
    return bar_chart(", ".join(keys), labels, panels)
