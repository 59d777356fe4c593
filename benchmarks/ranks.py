"""Two CPU ranks against one, with a thread each: python benchmarks/ranks.py [overrides ...]

Each trains for an epoch through `train.py`. They take turns: the two ranks take one step, and then
the single rank takes two, which cover as many sentences.
"""

import os
import sys

from turns import HERE, race

if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    epoch = ["experiment=reference", "trainer=cpu", "trainer.max_epochs=1", *sys.argv[1:]]
    two, one = race((HERE.parent, [*epoch, "trainer.devices=2"], 1), (HERE.parent, epoch, 2))
    print(f"{two:.1f} s on two ranks and {one:.1f} s on one: {one / two:.2f} times the speed")
