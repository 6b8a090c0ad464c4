"""Device, precision and threads, chosen from the size of the work and never from load, so that runs repeat."""

from dataclasses import dataclass

import torch

from mlplab.config.schema import Config
from mlplab.data.base import DataModule
from mlplab.errors import UserError
from mlplab.training.module import MLPModule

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


def choose_hardware(config: Config, module: MLPModule, data: DataModule) -> Hardware:
    """Resolve the `auto` settings. Precision follows one member's work, so a job is the same experiment in a stack."""
    member, members, threads = module.ensemble.members[0], len(module.ensemble.members), config.speed.threads
    work = module.ensemble.parameters_per_member * min(data.batch_size, len(data.prepared_data().folds[0].train))
    may_round = getattr(member.network, "tolerates_rounding", member.head.tolerates_rounding)
    accelerator = _accelerator(config.trainer.accelerator, work * members)
    precision = PRECISIONS.get(str(config.trainer.precision), str(config.trainer.precision))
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


def count_gpus() -> int:
    """Count the CUDA devices, or Apple's one, without starting CUDA."""
    return torch.cuda.device_count() or int(torch.backends.mps.is_available())


def has_native_bf16(accelerator: str) -> bool:
    if accelerator == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    from mlplab.training.fast import cpu

    return cpu.has_native_bf16()
