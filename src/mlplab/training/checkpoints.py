"""`last.ckpt` after every epoch and `best.ckpt` beside it, written atomically."""

import io
import pickle
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch.utils.serialization import config as serialization_config

from mlplab.errors import UserError
from mlplab.runs import atomic
from mlplab.training.module import MLPModule
from mlplab.training.runs import Run

Contents = dict[str, Any]
BEST_EPOCH = "BestEpoch"  # that callback's key in a checkpoint
SECONDS_BETWEEN_BESTS = 1.0  # last.ckpt holds the best weights too, so nothing is lost in between


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer can swallow a PermissionError. Here `storage_options` edits what is written."""

    def save_checkpoint(
        self, checkpoint: Contents, path: Any, storage_options: Callable[[Contents], Contents] | None = None
    ) -> None:
        buffer = io.BytesIO()  # torch.save would report a full disk as an obscure RuntimeError
        # The checksums would take most of the time, and loading ignores them.
        with serialization_config.patch({"save.compute_crc32": False}):  # type: ignore[attr-defined]
            torch.save(storage_options(checkpoint) if storage_options else checkpoint, buffer)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        atomic.write_bytes(Path(path), buffer.getbuffer())


def read_checkpoint(path: Path) -> Contents:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
        if isinstance(error, PermissionError):
            raise
        raise UserError(f"{path} is damaged. Delete it and resume again, to train from the first epoch.") from error


class Checkpoints(Checkpoint):
    """Runs that share a stack are saved once each, as they end, in the form they would have had alone."""

    def __init__(self) -> None:
        self._closed: set[range] = set()
        self._best_written = 0.0

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        ending = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        ending |= 0 <= trainer.max_steps <= trainer.global_step
        for run in pl_module.runs:
            closing = ending or run.over
            if run.members in self._closed or not (closing or len(pl_module.runs) == 1):
                continue
            last = partial(_as_last, module=pl_module, run=run)
            trainer.save_checkpoint(run.folder.last_checkpoint, weights_only=False, storage_options=last)
            # Processes must agree on whether to save, and their clocks do not.
            if closing or trainer.world_size > 1 or time.monotonic() - self._best_written > SECONDS_BETWEEN_BESTS:
                self._save_best(trainer, pl_module, run)
            if closing:
                self._closed.add(run.members)

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        """A resumed run may have no epoch left, and yet a best.ckpt that is behind or damaged."""
        for run in pl_module.runs:
            if run.members not in self._closed and trainer.ckpt_path:
                self._save_best(trainer, pl_module, run)

    def _save_best(self, trainer: Trainer, module: MLPModule, run: Run) -> None:
        best = partial(_as_best, module=module, run=run)
        trainer.save_checkpoint(run.folder.best_checkpoint, weights_only=False, storage_options=best)
        self._best_written = time.monotonic()


def _as_last(checkpoint: Contents, module: MLPModule, run: Run) -> Contents:
    return _as_if_alone(checkpoint, module, run) | {"data_hash": run.data_hash}


def _as_best(checkpoint: Contents, module: MLPModule, run: Run) -> Contents:
    checkpoint = _as_if_alone(checkpoint, module, run)
    standings, best = checkpoint["callbacks"][BEST_EPOCH]["standings"], {}
    for part, kept in (("network", "weights"), ("loss", "loss_weights")):
        for name, value in standings[0][kept].items():
            if len(standings) == 1:
                best[f"{part}.{name}"] = value
            else:
                best[f"{part}.members.{name}"] = torch.stack([standing[kept][name] for standing in standings])
    return {
        "epoch": max(standing["best_epoch"] for standing in standings) - 1,
        "pytorch-lightning_version": checkpoint["pytorch-lightning_version"],
        "state_dict": checkpoint["state_dict"] | best,
    }


def _as_if_alone(checkpoint: Contents, module: MLPModule, run: Run) -> Contents:
    """One run's part of the checkpoint of a stack."""
    if len(module.runs) == 1:
        return checkpoint
    first, lone = run.members[0], len(run.members) == 1
    factor = module.optimization.rate_factors[first]

    def own(value: Any) -> Any:
        is_stacked = isinstance(value, torch.Tensor) and value.dim() > 0
        return value[first if lone else slice(first, run.members.stop)].clone() if is_stacked else value

    def at_own_rate(settings: Contents) -> Contents:
        single = {name: settings[name] * factor for name in ("lr", "initial_lr") if name in settings}
        listed = {name: [r * factor for r in settings[name]] for name in ("base_lrs", "_last_lr") if name in settings}
        return settings | single | listed

    (optimizer,), tracked = checkpoint["optimizer_states"], checkpoint["callbacks"][BEST_EPOCH]
    return checkpoint | {
        "state_dict": {
            name.replace(".members.", ".", 1) if lone else name: own(value)
            for name, value in checkpoint["state_dict"].items()
        },
        "optimizer_states": [
            {
                "state": {key: {k: own(v) for k, v in state.items()} for key, state in optimizer["state"].items()},
                "param_groups": list(map(at_own_rate, optimizer["param_groups"])),
            }
        ],
        "lr_schedulers": list(map(at_own_rate, checkpoint["lr_schedulers"])),
        "callbacks": checkpoint["callbacks"]
        | {BEST_EPOCH: tracked | {"standings": [tracked["standings"][member] for member in run.members]}},
    }
