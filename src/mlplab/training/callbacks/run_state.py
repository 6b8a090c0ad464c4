"""What a checkpoint holds about its run."""

import time
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping

from mlplab.training.callbacks.base import callbacks_of


class RunState(Callback):
    """Keeps the hash of the data and the seconds of fitting over a run's starts, and resumes its early stopping."""

    def __init__(self, data_hash: str, started: float) -> None:
        self.data_hash, self._started, self._earlier = data_hash, started, 0.0

    @property
    def seconds(self) -> float:
        return self._earlier + time.time() - self._started

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._patience = {stopping: stopping.patience for stopping in callbacks_of(trainer, EarlyStopping)}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Undo two habits of Lightning's EarlyStopping: it restores its old patience, and goes on after a stop."""
        for stopping, patience in self._patience.items():
            stopping.patience = patience
            trainer.should_stop |= stopping.wait_count >= max(patience, 1)

    def state_dict(self) -> dict[str, Any]:
        return {"data_hash": self.data_hash, "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._earlier = state_dict["seconds"]
