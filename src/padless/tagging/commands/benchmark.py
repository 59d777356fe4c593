"""Pad, mask or pack? Time each on your own data and machine.

usage: padless benchmark [any key of train] [output=FOLDER] [seconds=100] [repeats=5]

  output    where benchmark.json and benchmark.svg go; by default, a new folder in runs/
  seconds   about how long to spend timing
  repeats   the figures are the median of this many, with half their range

Batches hold 32 sentences, unless batching.max_sentences or batching.max_tokens is set.
Run nothing else meanwhile.

Examples:
  padless benchmark data=ud_ewt
  padless benchmark data=files data.train=train.conll model/head=crf output=timings
"""

import json
import time
from typing import Any

from padless.commands.arguments import Arguments
from padless.commands.new_run import validated_job
from padless.errors import ConfigError
from padless.shell.config.compose import compose
from padless.shell.config.overrides import key_of, quote_override
from padless.shell.reports.bar_chart import Bar, bar_chart
from padless.shell.run_folder import Job
from padless.system import atomic
from padless.system.allocator import keep_freed_memory
from padless.system.cores import threads_per_rank
from padless.system.tables import table

OWN_KEYS = ("output", "seconds", "repeats")
Row = dict[str, Any]


def main(command_line: list[str]) -> None:
    own = [a for a in command_line if key_of(a) in OWN_KEYS or a.startswith("-")]
    folder = f"output=runs/benchmark_{time.strftime('%Y-%m-%d_%H-%M-%S')}"
    arguments = Arguments([folder, "seconds=100", "repeats=5", *own], OWN_KEYS, __doc__)
    seconds, repeats = arguments.count("seconds"), arguments.count("repeats")
    overrides = [quote_override(argument) for argument in command_line if argument not in own]
    job = validated_job(*compose(overrides), overrides)
    if job.task != "tagger":
        raise ConfigError(
            "benchmark times the tagger. For a model of your own, sweep the strategy."
        )

    results = _measure(job, seconds, repeats)
    rows = results["ways"]
    results["recommendation"] = _recommendation(rows)
    print(f"Real tokens a second, on {results['device']}:")
    print("", _table(rows), "", results["recommendation"], sep="\n")
    output = arguments.path("output")
    atomic.write_text(output / "benchmark.json", json.dumps(results, indent=2) + "\n")
    atomic.write_text(output / "benchmark.svg", _plot(rows))
    print(f"Wrote {output / 'benchmark.json'} and {output / 'benchmark.svg'}")


def _measure(job: Job, seconds: int, repeats: int) -> dict[str, Any]:
    import torch

    from padless.nn.device_check import check_device_works
    from padless.shell.devices import choose_devices
    from padless.tagging.commands.benchmark_timing import StepTimer, all_cases
    from padless.tagging.run.task import TaggerTask

    config = job.config
    devices = choose_devices(config["trainer"])
    if devices.count > 1 or config["trainer"]["precision"] not in ("32-true", "bf16-mixed"):
        raise ConfigError("benchmark takes one device, and trainer.precision 32-true or bf16-mixed")
    device = torch.device(devices.accelerator)
    if isinstance(devices.chosen, list):
        device = torch.device("cuda", devices.chosen[0])
    check_device_works(device, f"the {device} device", "trainer.accelerator=cpu")
    if device.index is not None:
        torch.cuda.set_device(device)
    torch.set_num_threads(threads_per_rank())
    keep_freed_memory()

    if config["data"].get("folds"):
        raise ConfigError("benchmark scores nothing, so it takes no data.folds")
    task = TaggerTask(job)
    data = task.build_data(val=False, test=None)
    module = task.build_module(data)
    corpus, ways = data.splits["train"].corpus, all_cases(config, data.splits["train"])
    stopwatch = StepTimer(config, module, device)
    stopwatch.race(ways, seconds, repeats)
    on_cpu = f"the CPU with {torch.get_num_threads()} threads"
    return {
        "device": on_cpu if device.type == "cpu" else device.type,
        "torch": torch.__version__,
        "overrides": job.overrides,
        "ways": [stopwatch.describe(way, corpus.lengths) for way in ways],
    }


def _speed(row: Row, task: str = "training") -> float:
    return row[task]["tokens_per_second"]


def _half_range(row: Row, task: str) -> float:
    return (row[task]["max"] - row[task]["min"]) / 2


def _recommendation(rows: list[Row]) -> str:
    # Pad can be exact by luck, on sentences that all have one length.
    best = max((row for row in rows if row["exact"] and "=pad" not in row["overrides"]), key=_speed)
    usual = next(row for row in rows if (row["strategy"], row["batching"]) == ("pad", "random"))
    return (
        f"Use {best['overrides']}: it is the fastest exact way here, and trains "
        f"{_speed(best) / _speed(usual):.1f} times as fast as padded random batches."
    )


def _table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        speeds = [
            f"{_speed(row, task):,.0f} ± {_half_range(row, task) / _speed(row, task):3.0%}"
            for task in ("training", "tagging")
        ]
        facts = f"{row['padding_share']:.1%}", f"{row['peak_memory_mb']:,.0f} MB"
        return [row["batching"], row["strategy"], *speeds, *facts, "yes" if row["exact"] else "no"]

    header = ["batches", "strategy", "training", "tagging", "padding", "peak memory", "exact"]
    return table([header, *map(cells, rows)], left=2)


def _plot(rows: list[Row]) -> str:
    labels = [f"{row['batching']}: {row['strategy']}" for row in rows]
    panels = {
        f"{task}, real tokens a second": [
            Bar(
                _speed(row, task), _half_range(row, task), f"{_speed(row, task):,.0f}", row["exact"]
            )
            for row in rows
        ]
        for task in ("training", "tagging")
    }
    return bar_chart("dark bars are exact", labels, panels)
