"""Random state follows from the seed and the epoch, so a checkpoint need not hold any."""

import hashlib
import random

import numpy as np
import torch


def derive_seed(*causes: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(causes).encode()).digest()[:4])


def seed_globally(seed: int, cpu_only: bool = True) -> None:
    """Seed every generator that a user's code may draw from without naming one."""
    (torch.default_generator if cpu_only else torch).manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
