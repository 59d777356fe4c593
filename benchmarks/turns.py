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
WARM_UP = 10  # steps


class TakeTurns(L.Callback):
    """Each rank passes a byte to and fro with its counterpart, through two named pipes."""

    def __init__(self, folder: str, side: int) -> None:
        self.folder, self.side = Path(folder), side
        self.seconds: list[float] = []

    def on_train_start(self, trainer: L.Trainer, module: Any) -> None:
        pipes = [self.folder / f"pipe-{side}-{trainer.global_rank}" for side in (0, 1)]
        self.mine = os.open(pipes[self.side], os.O_RDWR)
        self.theirs = os.open(pipes[1 - self.side], os.O_RDWR)
        self.since = time.perf_counter()

    def on_train_batch_start(self, trainer: L.Trainer, *_: Any) -> None:
        self.seconds.append(time.perf_counter() - self.since)
        if self.side == 1 or len(self.seconds) > 1:  # side 0 goes first
            os.write(self.theirs, b".")
        os.read(self.mine, 1)
        self.since = time.perf_counter()

    def on_train_end(self, trainer: L.Trainer, module: Any) -> None:
        os.write(self.theirs, b".")
        if trainer.is_global_zero:
            (self.folder / f"seconds-{self.side}").write_text(str(sum(self.seconds[WARM_UP:])))


def main(other: Path, overrides: list[str], folder: Path) -> None:
    for name in (f"pipe-{side}-{rank}" for side in (0, 1) for rank in range(os.cpu_count() or 1)):
        os.mkfifo(folder / name)
    runs = []
    for side, checkout in enumerate([HERE.parent, other]):
        turns = f"+callbacks.turns={{_target_:turns.TakeTurns,folder:{folder},side:{side}}}"
        own = [turns, "trainer.limit_val_batches=0", f"hydra.run.dir={folder}/run-{side}"]
        command = [sys.executable, str(checkout / "train.py"), *overrides, *own]
        environment = os.environ | {"PYTHONPATH": str(HERE)}
        runs.append(subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL))
    try:
        while None in (codes := [run.poll() for run in runs]) and not any(codes):
            time.sleep(0.5)
    finally:
        for run in runs:
            run.kill()
    if any(codes):
        sys.exit("a run failed")
    ours, theirs = (float((folder / f"seconds-{side}").read_text()) for side in (0, 1))
    print(f"{ours:.1f} s here and {theirs:.1f} s there: {ours / theirs:.3f} times the time")


if __name__ == "__main__":
    if not sys.argv[1:] or not Path(sys.argv[1], "train.py").is_file():
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), sys.argv[2:], Path(scratch))
