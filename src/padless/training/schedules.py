"""Learning-rate schedules: the share of the full rate to use at `progress`, from 0 to 1.

They hold no state, so a run that is resumed with more epochs follows the longer schedule.
"""

import math


def constant(progress: float) -> float:
    return 1.0


def linear(progress: float, warmup: float) -> float:
    return progress / warmup if progress < warmup else (1 - progress) / (1 - warmup)


def cosine(progress: float, warmup: float) -> float:
    share = linear(progress, warmup)
    return share if progress < warmup else (1 - math.cos(math.pi * share)) / 2
