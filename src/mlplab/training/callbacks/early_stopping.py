"""Early stopping for each member of a stack."""

import math
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping

from mlplab.config.schema import Config
from mlplab.training.callbacks.best_weights import best_weights_of


class MemberEarlyStopping(EarlyStopping):
    """Stops each member on its own validation score, and the fit when all have stopped.

    `monitor` is `loss` or a metric, with or without `val/`. Without it, or without `patience`, every epoch runs.
    """

    stackable = True

    def __init__(
        self, config: Config, monitor: str | None = "loss", patience: int | None = None, min_delta: float = 0.0
    ) -> None:
        name = (monitor or "").removeprefix("val/")
        mode = "min" if name in config.metrics.lower_is_better else "max"
        super().__init__(name and f"val/{name}", min_delta, patience or math.inf, mode=mode)  # type: ignore[arg-type]
        # A schedule's gain comes as its rate falls, so patience cannot run out before this share of the epochs.
        self.earliest = config.scheduler.early_stopping_from

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.on_train_epoch_end(trainer, pl_module)  # a resumed run may have nothing left to do

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Leave the counting to BestWeights, which follows this callback's monitor."""

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.global_step < (trainer.min_steps or 0):
            return
        best, fewest = best_weights_of(trainer), max(self.earliest * (trainer.max_epochs or 0), trainer.min_epochs or 0)
        done = (state.wait_count >= self.patience and state.epochs >= fewest for state in best.states)
        best.stop(trainer, {member for member, is_done in enumerate(done) if is_done})

    def state_dict(self) -> dict[str, Any]:
        """Store nothing, since BestWeights has the counts."""
        return {}
