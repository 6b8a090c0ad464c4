"""The learning rate as one curve by epoch."""

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import LearningRateMonitor

from mlplab.training.callbacks.base import module_of
from mlplab.training.optimization import parameter_groups


class EpochLearningRateMonitor(LearningRateMonitor):
    """Logs `lr`, the scheduled rate that each epoch starts with, before any parameter group's own factor."""

    stackable = True

    def __init__(self) -> None:
        super().__init__(logging_interval="epoch")

    def on_train_start(self, trainer: Trainer, *_: object, **__: object) -> None:
        """Ask for no logger, since a stack's runs each have their own."""
        self._factor = parameter_groups(module_of(trainer).network)[0].get("lr_factor") or 1

    def on_train_epoch_start(self, trainer: Trainer, *_: object, **__: object) -> None:
        self._rate = trainer.optimizers[0].param_groups[0]["lr"] / self._factor

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        pl_module.log("lr", self._rate)
