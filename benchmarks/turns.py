"""Has a change slowed training? python benchmarks/turns.py OTHER_CHECKOUT [overrides ...]

This checkout's `train.py` and the other's run side by side, and take turns batch by batch, so a
machine whose speed drifts is fair to both. All between two batches counts: the loader, Lightning's
hooks, logging and checkpoints. Validation is off. Both must take the same number of steps.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import lightning as L

HERE = Path(__file__).resolve().parent
WARM_UP = 5  # The first turns are not counted.


class TakeTurns(L.Callback):
    """Makes two runs alternate, by passing a byte through named pipes. A turn is `steps` steps."""

    takes_sparse_gradients = True

    def __init__(self, folder: str, side: int, steps: int) -> None:
        self.folder, self.side, self.steps = Path(folder), side, steps
        self.seconds: list[float] = []

    def on_train_start(self, trainer: L.Trainer, module: Any) -> None:
        self.mine = os.open(self.folder / f"pipe-{self.side}", os.O_RDWR)
        self.theirs = os.open(self.folder / f"pipe-{1 - self.side}", os.O_RDWR)
        self.since = time.perf_counter()

    def on_train_batch_start(self, trainer: L.Trainer, module: Any, _: Any, number: int) -> None:
        if number % self.steps:
            return
        trainer.strategy.barrier()
        self.seconds.append(time.perf_counter() - self.since)
        if trainer.is_global_zero:
            if self.side == 1 or len(self.seconds) > 1:  # side 0 goes first
                os.write(self.theirs, b".")
            os.read(self.mine, 1)
        trainer.strategy.barrier()
        self.since = time.perf_counter()

    def on_train_end(self, trainer: L.Trainer, module: Any) -> None:
        self.seconds.append(time.perf_counter() - self.since)
        if trainer.is_global_zero:
            os.write(self.theirs, b".")
            (self.folder / f"seconds-{self.side}").write_text(str(sum(self.seconds[WARM_UP:])))


def race(*sides: tuple[Path, list[str], int]) -> list[float]:
    """Time two runs. Each is given as its checkout, its overrides and its steps per turn."""
    with tempfile.TemporaryDirectory() as folder:
        runs, environment = [], os.environ | {"PYTHONPATH": str(HERE)}
        for side in (0, 1):
            os.mkfifo(f"{folder}/pipe-{side}")
        for side, (checkout, overrides, steps) in enumerate(sides):
            turns = f"{{_target_:turns.TakeTurns,folder:{folder},side:{side},steps:{steps}}}"
            own = "trainer.limit_val_batches=0", f"hydra.run.dir={folder}/run-{side}"
            arguments = checkout / "train.py", *overrides, *own, f"+callbacks.turns={turns}"
            command = [sys.executable, *map(str, arguments)]
            runs.append(subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL))
        try:
            while None in (codes := [run.poll() for run in runs]) and not any(codes):
                time.sleep(0.5)
        finally:
            for run in runs:
                run.kill()
        if any(codes):
            sys.exit("a run failed")
        return [float(Path(folder, f"seconds-{side}").read_text()) for side in (0, 1)]


if __name__ == "__main__":
    if not sys.argv[1:] or not Path(sys.argv[1], "train.py").is_file():
        sys.exit(__doc__)
    ours, theirs = race((HERE.parent, sys.argv[2:], 1), (Path(sys.argv[1]), sys.argv[2:], 1))
    print(f"{ours:.1f} s here and {theirs:.1f} s there: {ours / theirs:.3f} times the time")
