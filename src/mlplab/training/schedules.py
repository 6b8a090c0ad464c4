"""Schedules that are functions of progress alone, so a resumed run can be given more epochs."""

import math

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR


def cosine(optimizer: Optimizer, total_steps: int, final: float = 0.0) -> LambdaLR:
    """Follow half a cosine from the full rate down to the share `final` of it."""
    return LambdaLR(optimizer, lambda step: final + (1 - final) * (1 + math.cos(math.pi * step / total_steps)) / 2)


def warmup_decay(optimizer: Optimizer, total_steps: int, warmup: float = 0.15) -> LambdaLR:
    """Rise linearly to the full rate over the share `warmup` of the steps, then fall linearly to zero."""
    rising = max(round(warmup * total_steps), 1)
    falling = max(total_steps - rising, 1)
    return LambdaLR(optimizer, lambda step: max(min((step + 1) / rising, (total_steps - step) / falling), 0.0))
