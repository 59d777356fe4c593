"""Dropout with a cheaper mask.

On a CPU, `F.dropout` draws one random number for each value, which can cost a tenth of a training
step. Sixteen bits a value are plenty, so one 64-bit draw serves four, and NumPy draws faster.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

LEVELS = 2**16


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """The same as `F.dropout`, with `rate` rounded to a multiple of 1/65536."""
    dropped = round(rate * LEVELS)
    if not (training and values.is_cpu and 0 < dropped < LEVELS):
        return F.dropout(values, rate, training)
    generator = np.random.SFC64(int(torch.randint(2**62, ())))  # so PyTorch's seed decides
    draws = generator.random_raw(values.numel() // 4 + 1).view(np.int16)
    levels = torch.from_numpy(draws[: values.numel()]).view(values.shape)
    mask = levels.float().ge_(dropped - LEVELS // 2).mul_(LEVELS / (LEVELS - dropped))
    return values * mask.to(values.dtype)
