"""The one LightningModule. The head, the loss and the metrics know the task; it does not."""

from collections.abc import Sequence
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau

from mlplab.data.batches import Batch, share_done
from mlplab.data.seeding import derive_seed, seed_globally
from mlplab.nn.stack import Stack
from mlplab.runs.record import Scores
from mlplab.training.optimization import Optimization, clip_each_member
from mlplab.training.runs import Run
from mlplab.training.scoring import Scorer, Tally


class MLPModule(LightningModule):
    """Trains one network, or a Stack of them, in which case every batch has a leading member axis."""

    def __init__(
        self, network: nn.Module, loss: nn.Module, scorer: Scorer, optimization: Optimization, runs: Sequence[Run]
    ) -> None:
        super().__init__()
        self.network = network
        self.loss = loss
        self.scorer = scorer
        self.optimization = optimization
        self.runs = runs
        self.stacked = isinstance(network, Stack)
        self.training_tally, self.validation_tally = Tally(), Tally()
        self.first_losses: list[float] = []  # each member's, on the first batch of this fit
        self.scores: dict[int, Scores] = {}  # this epoch's, by member: "train/loss", "val/accuracy", ...

    @property
    def members(self) -> list[int]:
        return [member for run in self.runs if not run.over for member in run.members]

    def forward(self, features: Tensor) -> Tensor:
        return self.network(features)

    def loss_and_outputs(self, features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.network(features)
        return self.loss(outputs, targets), outputs

    def by_member(self, *tensors: Tensor) -> Sequence[Tensor]:
        return tensors if self.stacked else [tensor[None] for tensor in tensors]

    def on_train_start(self) -> None:
        # A checkpoint brings back the rate at which the old schedule stood, and the run may have grown longer.
        if self.current_epoch and isinstance(schedule := self.lr_schedulers(), LambdaLR):
            groups = schedule.optimizer.param_groups
            for group, full_rate, share in zip(groups, schedule.base_lrs, schedule.lr_lambdas, strict=True):
                group["lr"] = full_rate * share(schedule.last_epoch)

    def on_train_epoch_start(self) -> None:
        seed = derive_seed("epoch", self.runs[0].config["seed"], self.current_epoch, self.global_rank)
        seed_globally(seed, on_processor=self.device.type == "cpu")
        self.training_tally, self.scores = self.scorer.training_tally(), {}
        for name, buffer in self.named_buffers():
            if name.endswith(".progress"):
                buffer.fill_(share_done(self.trainer))

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        loss, outputs = self.loss_and_outputs(*batch)
        self.training_tally.add(*self.by_member(outputs, batch[1], loss))
        self.first_losses = self.first_losses or loss.flatten().tolist()
        return loss.sum()  # members share no weights, so each gets the gradient of its own loss

    def on_validation_epoch_start(self) -> None:
        self.validation_tally = Tally()

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        with torch.autocast(self.device.type, enabled=False):
            self.validation_tally.add(*self.by_member(self.network(batch[0]), batch[1]))

    def on_validation_epoch_end(self) -> None:
        self._publish(self.scorer.validation(self.validation_tally, self.loss, self.members))

    def epoch_scores(self) -> dict[int, Scores]:
        """For `on_train_epoch_end`, in which Lightning calls most callbacks before the module."""
        if self.training_tally.rows:
            self._publish(self.scorer.training(self.training_tally, self.members))
            self.training_tally = Tally()
        return self.scores

    def _publish(self, scores: dict[int, Scores]) -> None:
        scores = self.trainer.strategy.broadcast(scores)  # so that every process decides alike
        for member, values in scores.items():
            self.scores.setdefault(member, {}).update(values)
        means = self.runs[0].mean(self.scores)
        self.trainer.callback_metrics.update({name: torch.tensor(value) for name, value in means.items()})

    def total_steps(self) -> int:
        return int(self.trainer.estimated_stepping_batches)

    def configure_optimizers(self) -> Any:
        epochs = self.trainer.max_epochs or -1
        ticks = epochs if self.optimization.interval == "epoch" and epochs > 0 else self.total_steps()
        optimizer, scheduler = self.optimization.build(self.network, self.loss, ticks)
        schedule: dict[str, Any] = {"scheduler": scheduler, "interval": self.optimization.interval}
        if isinstance(scheduler, ReduceLROnPlateau):
            schedule |= {"monitor": "val/loss", "strict": False}
        return [optimizer], [schedule] if scheduler else []

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def on_train_epoch_end(self) -> None:
        # Lightning would step this kind after the checkpoint is written, and not in a resumed run's first epoch.
        scheduler = self.lr_schedulers()
        if isinstance(scheduler, ReduceLROnPlateau) and "val/loss" in (scores := self.runs[0].mean(self.scores)):
            scheduler.step(scores["val/loss"])

    def configure_gradient_clipping(
        self, optimizer: Optimizer, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        if self.stacked and gradient_clip_val and gradient_clip_algorithm != "value":
            clip_each_member(list(self.parameters()), gradient_clip_val)
        else:
            super().configure_gradient_clipping(optimizer, gradient_clip_val, gradient_clip_algorithm)
