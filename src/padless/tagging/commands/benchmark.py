"""Pad, mask or pack? Time the tagger under each padding strategy, on your own data and machine.

usage: padless benchmark [any config key of train] [output=FOLDER] [seconds=100] [repeats=5]

  output    the folder for benchmark.json and benchmark.svg; by default, a new folder in runs/
  seconds   roughly how long to spend timing, in total
  repeats   how many times to measure each case; the table shows the median ± half the range

Each strategy is timed with random batches, and with bucket batches (sentences of similar length):
  pad to the longest of all   pad each sentence to the longest sentence of the training data
  pad                         pad each sentence to the longest sentence of its batch
  mask                        pad likewise, but keep the padding from affecting real tokens
  stock pack                  no padding, with PyTorch's layers: an RNN gets a PackedSequence,
                              and attention or a convolution runs once for each sentence length
  tuned pack                  no padding, with padless's layers

Speeds count real tokens only, not padding. A case is "exact" if a sentence gets the same logits in
a batch as it does alone.

Batches hold 32 sentences, unless batching.max_sentences or batching.max_tokens is set.
Run nothing else on the machine meanwhile.

Examples:
  padless benchmark data=ud_ewt
  padless benchmark data=ud_ewt model/encoder=attention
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
from padless.system.plural import counted
from padless.system.tables import table

BENCHMARK_KEYS = ("output", "seconds", "repeats")  # Any other argument is a Hydra override.
LEGEND = """\
stock pack: no padding, with PyTorch's own layers (strategy.kernel=torch).
tuned pack: no padding, with padless's layers (the default).
exact: a sentence gets the same logits in a batch as it does alone."""
Row = dict[str, Any]  # The results of one case, as `StepTimer.results` returns them.


def main(command_line: list[str]) -> None:
    """Run `padless benchmark`: print a table of speeds, and save it as JSON and as a plot."""
    benchmark_arguments = [
        argument
        for argument in command_line
        if key_of(argument) in BENCHMARK_KEYS or argument.startswith("-")
    ]
    timestamp = time.strftime("%Y-%m-%d_%H-%M-%S")
    defaults = [f"output=runs/benchmark_{timestamp}", "seconds=100", "repeats=5"]
    arguments = Arguments([*defaults, *benchmark_arguments], BENCHMARK_KEYS, __doc__)
    seconds = arguments.count("seconds")
    repeats = arguments.count("repeats")
    overrides = [
        quote_override(argument) for argument in command_line if argument not in benchmark_arguments
    ]
    job = validated_job(*compose(overrides), overrides)
    if job.task != "tagger":
        raise ConfigError(
            "benchmark times the tagger only. For a model of your own, sweep the strategy with "
            "`padless train`, and compare the runs with `padless report`."
        )

    results = _measure(job, seconds, repeats)
    rows = results["ways"]
    results["recommendation"] = _recommendation(rows)
    print(f"Real tokens a second (padding isn't counted), on {results['device']}:")
    print("", _table(rows), "", LEGEND, "", results["recommendation"], sep="\n")
    output = arguments.path("output")
    atomic.write_text(output / "benchmark.json", json.dumps(results, indent=2) + "\n")
    atomic.write_text(output / "benchmark.svg", _plot(rows))
    print(f"Wrote {output / 'benchmark.json'} and {output / 'benchmark.svg'}")


def _measure(job: Job, seconds: int, repeats: int) -> dict[str, Any]:
    """Build the job's data and model, time every case, and return the results for the JSON file."""
    import torch  # These imports are slow, and --help shouldn't wait for them.

    from padless.nn.device_check import check_device_works
    from padless.shell.devices import choose_devices
    from padless.tagging.commands.benchmark_timing import StepTimer, all_cases
    from padless.tagging.run.task import TaggerTask

    config = job.config
    devices = choose_devices(config["trainer"])
    if devices.count > 1 or config["trainer"]["precision"] not in ("32-true", "bf16-mixed"):
        raise ConfigError(
            "benchmark runs on one device (trainer.devices=1), with trainer.precision set to "
            "32-true or bf16-mixed"
        )
    device = torch.device(devices.accelerator)
    if isinstance(devices.chosen, list):
        device = torch.device("cuda", devices.chosen[0])
    check_device_works(device, f"the {device} device", "trainer.accelerator=cpu")
    if device.index is not None:
        torch.cuda.set_device(device)
    torch.set_num_threads(threads_per_rank())
    keep_freed_memory()

    if config["data"].get("folds"):
        raise ConfigError(
            "benchmark measures speed and doesn't cross-validate, so leave out data.folds"
        )
    task = TaggerTask(job)
    data = task.build_data(val=False, test=None)
    module = task.build_module(data)
    train = data.splits["train"]
    cases = all_cases(config, train)
    timer = StepTimer(config, module, device)
    timer.time_cases(cases, seconds, repeats)
    cpu_description = f"the CPU with {counted(torch.get_num_threads(), 'thread')}"
    return {
        "device": cpu_description if device.type == "cpu" else device.type,
        "torch": torch.__version__,
        "overrides": job.overrides,
        "ways": [timer.results(case, train.corpus.lengths) for case in cases],
    }


def _speed(row: Row, task: str = "training") -> float:
    return row[task]["tokens_per_second"]


def _half_range(row: Row, task: str) -> float:
    """Return half the gap between the fastest and the slowest repeat, in tokens a second."""
    return (row[task]["max"] - row[task]["min"]) / 2


def _recommendation(rows: list[Row]) -> str:
    """Return a sentence that recommends the exact case that trains fastest."""
    # strategy=pad is never recommended. Where it is exact, as for a convolution, so is mask.
    candidates = [row for row in rows if row["exact"] and "=pad" not in row["overrides"]]
    best = max(candidates, key=_speed)
    baseline = next(row for row in rows if (row["strategy"], row["batching"]) == ("pad", "random"))
    return (
        f"Use {best['overrides']}: it is the fastest exact way here, and trains "
        f"{_speed(best) / _speed(baseline):.1f} times as fast as padded random batches."
    )


def _table(rows: list[Row]) -> str:
    """Format the results as a table for the terminal, with a line for each case."""

    def cells(row: Row) -> list[str]:
        speeds = [
            f"{_speed(row, task):,.0f} ± {_half_range(row, task) / _speed(row, task):3.0%}"
            for task in ("training", "tagging")
        ]
        return [
            row["batching"],
            row["strategy"],
            *speeds,
            f"{row['padding_share']:.1%}",
            f"{row['peak_memory_mb']:,.0f} MB",
            "yes" if row["exact"] else "no",
        ]

    header = ["batches", "strategy", "training", "tagging", "padding", "peak memory", "exact"]
    return table([header, *map(cells, rows)], left=2)


def _plot(rows: list[Row]) -> str:
    """Return an SVG bar chart of the speeds, with one panel for training and one for tagging."""

    def bar(row: Row, task: str) -> Bar:
        speed = _speed(row, task)
        return Bar(speed, _half_range(row, task), f"{speed:,.0f}", row["exact"])

    labels = [f"{row['batching']}: {row['strategy']}" for row in rows]
    panels = {
        f"{task}, real tokens a second": [bar(row, task) for row in rows]
        for task in ("training", "tagging")
    }
    return bar_chart("dark bars are exact", labels, panels)
