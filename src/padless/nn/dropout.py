"""Dropout whose random mask is cheaper to generate on a CPU.

On a CPU, `F.dropout` draws one random number for each value, which can cost a tenth of a training
step. Sixteen random bits are enough for a value, so here one 64-bit draw serves four values. The
draws come from NumPy, whose generator is faster.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

INT16_VALUES = 2**16


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """Apply dropout like `F.dropout`. On a CPU, `rate` is rounded to a multiple of 1/65536."""
    dropped = round(rate * INT16_VALUES)  # how many of the possible draws drop a value
    if not (training and values.is_cpu and 0 < dropped < INT16_VALUES):
        return F.dropout(values, rate, training)
    # Seeding NumPy from PyTorch's generator lets `torch.manual_seed` determine the mask.
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    random_int16 = generator.random_raw(values.numel() // 4 + 1).view(np.int16)
    draws = torch.from_numpy(random_int16[: values.numel()]).view(values.shape)
    threshold = dropped - INT16_VALUES // 2  # The draws are signed, so they start at -32768.
    mask = draws.float().ge_(threshold).mul_(INT16_VALUES / (INT16_VALUES - dropped))
    return values * mask.to(values.dtype)
