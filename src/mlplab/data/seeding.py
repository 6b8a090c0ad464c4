"""Random state follows from the seed and the epoch, so a checkpoint need not hold any."""

import hashlib
import random

import numpy as np
import torch


def derive_seed(*causes: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(causes).encode()).digest()[:4])


def seed_globally(seed: int, on_processor: bool = True) -> None:
    """Every generator that a user's code may draw from without naming one."""
    (torch.default_generator if on_processor else torch).manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
