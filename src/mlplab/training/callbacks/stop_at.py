"""An end to a fit, by the clock or after so many epochs."""

import time

from lightning.pytorch import Callback, LightningModule, Trainer


class StopAt(Callback):
    """Stops after `epochs`, or at the end of the epoch nearest the `deadline`, and leaves the schedule as it is.

    After a stop by the clock, `epochs` holds the number that repeats it.
    """

    def __init__(self, epochs: int | None = None, deadline: float | None = None) -> None:
        self.epochs, self.deadline = epochs, deadline

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.should_stop |= self.epochs is not None and trainer.current_epoch >= self.epochs

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._started = time.time()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        done, now = trainer.current_epoch + 1, time.time()
        if self.deadline and now + (now - self._started) / 2 > self.deadline and done != trainer.max_epochs:
            self.epochs = done
        trainer.should_stop |= self.epochs is not None and done >= self.epochs
