"""Device, precision and threads, chosen from the size of the work and never from load, so that runs repeat."""

from dataclasses import dataclass
from typing import Any

import torch

from mlplab.errors import UserError

# In multiply-adds of one step's forward pass.
GPU_FROM = 10_000_000
BF16_FROM = {"cpu": 4_000_000, "cuda": 500_000_000}
WORK_PER_THREAD = 2_000_000

PRECISIONS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}


@dataclass(frozen=True)
class Hardware:
    accelerator: str
    precision: str
    threads: int


def choose_hardware(trainer: dict[str, Any], threads: int | str, work: int, members: int, may_round: bool) -> Hardware:
    """`work` is one member's. Precision follows that alone, so a job is the same experiment in a stack."""
    accelerator = _accelerator(trainer["accelerator"], work * members)
    precision = PRECISIONS.get(str(trainer["precision"]), trainer["precision"])
    if precision == "auto":
        pays = work >= BF16_FROM.get(accelerator, float("inf")) and has_native_bf16(accelerator)
        precision = "bf16-mixed" if pays and may_round else "32-true"
    if threads == "auto":
        threads = min(max(work * members // WORK_PER_THREAD, 1), torch.get_num_threads()) if accelerator == "cpu" else 1
    return Hardware(accelerator, precision, int(threads))


def _accelerator(wanted: str, work: int) -> str:
    if wanted == "cpu" or (wanted == "auto" and work < GPU_FROM):
        return "cpu"
    present = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if wanted != "auto" and (present == "cpu" or wanted not in ("gpu", present)):
        raise UserError(f"trainer.accelerator={wanted}, but torch finds no such device. Use auto or cpu.")
    return present


def has_native_bf16(accelerator: str) -> bool:
    if accelerator == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
