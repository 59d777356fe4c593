"""Dropout with a cheaper mask.

On a CPU, `F.dropout` draws one random number for each value, which can cost a tenth of a training
step. Sixteen bits a value are plenty, so one 64-bit draw serves four.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

LEVELS = 2**16


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """The same as `F.dropout`, with `rate` rounded to a multiple of 1/65536."""
    dropped = round(rate * LEVELS)
    if not (training and values.is_cpu and 0 < dropped < LEVELS):
        return F.dropout(values, rate, training)
    draws = torch.empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    levels = draws.view(torch.int16)[: values.numel()].view(values.shape)
    mask = levels.float().ge_(dropped - LEVELS // 2).mul_(LEVELS / (LEVELS - dropped))
    return values * mask.to(values.dtype)
