"""`last.ckpt` after every epoch, and `best.ckpt` beside it."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

from mlplab.runs.folder import RunFolder
from mlplab.training.callbacks.base import module_of
from mlplab.training.callbacks.best_weights import best_weights_of
from mlplab.training.checkpoints import (
    BEST_WEIGHTS,
    Checkpoint,
    best_checkpoint,
    read_checkpoint,
    run_checkpoint,
    write_checkpoint,
)

SECONDS_BETWEEN_BESTS = 1.0  # last.ckpt holds the best weights too, so nothing is lost in between


class RunCheckpoint(ModelCheckpoint):
    """Adds `best.ckpt`, with each member's own best epoch, to a `last.ckpt` that follows every epoch.

    Runs that share a stack are saved once each, as they end, in the form that they would have had alone. On one
    device, an epoch that ends within `min_seconds` of the last write is not written.
    """

    stackable = True

    def __init__(self, folders: Sequence[RunFolder], min_seconds: float = 0.0) -> None:
        # With a monitor, Lightning would write last.ckpt only beside a new best.
        last = folders[0].last_checkpoint
        super().__init__(
            last.parent, last.stem, save_top_k=-1, save_on_train_epoch_end=True, enable_version_counter=False
        )
        self.folders, self.min_seconds = folders, min_seconds
        self._closed: set[int] = set()
        self._best_written = self._last_written = 0.0

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        ending = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        ending |= 0 <= trainer.max_steps <= trainer.global_step
        best, runs = best_weights_of(trainer), module_of(trainer).ensemble.runs
        closing = {at for at, run in enumerate(runs) if ending or best.is_over(run)}
        closing -= self._closed if len(runs) > 1 else set()
        self._closed |= closing
        if closing:
            self._save(trainer, closing, with_last=True)
        elif len(runs) == 1 and (trainer.world_size > 1 or time.monotonic() - self._last_written >= self.min_seconds):
            super().on_train_epoch_end(trainer, pl_module)
            self._last_written = time.monotonic()
            # Processes must agree on whether to save, and their clocks do not.
            if trainer.world_size > 1 or time.monotonic() - self._best_written > SECONDS_BETWEEN_BESTS:
                self._save(trainer, {0}, with_last=False)
        self.last_model_path = str(self.folders[0].last_checkpoint)
        self.best_model_path = str(self.folders[0].best_checkpoint)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        best, path = best_weights_of(trainer), self.folders[0].last_checkpoint
        if best.changed_after_training and trainer.is_global_zero:
            last = read_checkpoint(path)
            last["callbacks"][BEST_WEIGHTS] = best.state_dict()
            write_checkpoint(path, last)
        # A resumed run may have had no epoch left, and yet a best.ckpt that is behind or damaged.
        if best.changed_after_training or (trainer.ckpt_path and not self._closed):
            self._save(trainer, {0}, with_last=False)

    def _save(self, trainer: Trainer, runs: set[int], with_last: bool) -> None:
        files = partial(self._files, trainer, sorted(runs), with_last)
        trainer.save_checkpoint(self.folders[0].last_checkpoint, weights_only=False, storage_options=files)
        self._best_written = time.monotonic()

    def _files(self, trainer: Trainer, runs: list[int], with_last: bool, whole: Checkpoint) -> dict[Path, Checkpoint]:
        files = {}
        for run in runs:
            own, folder = run_checkpoint(whole, run), self.folders[run]
            if with_last:
                files[folder.last_checkpoint] = own
            files[folder.best_checkpoint] = best_checkpoint(own)
        return files

    def state_dict(self) -> dict[str, Any]:
        """Store no paths, so that the run folder can move."""
        return {}
