"""Early stopping, the best weights and divergence, followed for each member of a stack."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

from lightning.pytorch import Callback, Trainer
from torch import Tensor

from mlplab.nn.stack import member_states
from mlplab.training.module import MLPModule

BLOW_UP = 100  # a last training loss this many times the first batch's, or 1 if that is more, is divergence


@dataclass
class Standing:
    """Where one member stands."""

    epochs: int = 0
    best_epoch: int = 0  # counted from 1
    best_score: float = math.inf  # lower is better
    waited: int = 0  # validations since the best
    first_loss: float | None = None
    last_loss: float = 0.0
    finite: bool = True
    weights: dict[str, Tensor] = field(default_factory=dict)
    loss_weights: dict[str, Tensor] = field(default_factory=dict)  # a loss may learn too

    @property
    def diverged(self) -> bool:
        return not self.finite or self.last_loss > BLOW_UP * max(self.first_loss or 0, 1)


class BestEpoch(Callback):
    """Keeps each member's best weights by a validation score, and ends a run when all its members stop improving.

    Without a `monitor`, or without validation rows, the last weights are kept.
    """

    def __init__(self, monitor: str | None = "loss", patience: int | None = None, min_delta: float = 0.0) -> None:
        self.monitor = monitor
        self.patience = patience
        self.min_delta = min_delta
        self.standings: list[Standing] = []
        self.seconds = 0.0  # of fitting, over all sittings
        self._clock = time.perf_counter()

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        self.standings = [Standing() for _ in pl_module.scorer.heads]
        config = pl_module.runs[0].config
        self.sign = 1 if self.monitor in config["metrics"]["lower_is_better"] else -1
        # A schedule's gain comes as its rate falls, so patience cannot run out before then.
        annealed = config["scheduler"].get("early_stopping_from", 0) * (trainer.max_epochs or 0)
        self.first_stop = max(annealed, trainer.min_epochs or 0)

    def start_clock(self, started: float) -> None:
        self._clock = started

    def tick(self) -> float:
        now = time.perf_counter()
        self.seconds, self._clock = self.seconds + now - self._clock, now
        return self.seconds

    def _is_done(self, standing: Standing) -> bool:
        out_of_patience = self.patience is not None and standing.waited >= self.patience
        return not standing.finite or (out_of_patience and standing.epochs >= self.first_stop)

    def _going(self, module: MLPModule) -> list[int]:
        return [member for member in module.members if not self._is_done(self.standings[member])]

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._stop_finished_runs(trainer, pl_module)  # a resumed run may have nothing left to do

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.sanity_checking or not self.monitor:
            return
        improved = []
        for member in self._going(pl_module):
            standing, score = self.standings[member], self.sign * pl_module.scores[member][f"val/{self.monitor}"]
            if score < standing.best_score - self.min_delta:
                standing.best_score, standing.waited = score, 0
                improved.append(member)
            elif not math.isnan(score):
                standing.waited += 1
            standing.epochs = trainer.current_epoch + 1
        self._keep(improved, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        scores, epoch = pl_module.epoch_scores(), trainer.current_epoch + 1
        if trainer.global_step < (trainer.min_steps or 0):
            self.first_stop = max(self.first_stop, epoch + 1)
        members = [
            m for m in pl_module.members if self.standings[m].epochs == epoch or not self._is_done(self.standings[m])
        ]
        for member in members:
            standing = self.standings[member]
            standing.epochs, standing.last_loss = epoch, scores[member]["train/loss"]
            if standing.first_loss is None:
                standing.first_loss = pl_module.first_losses[member]
            standing.finite = math.isfinite(standing.last_loss + scores[member].get("val/loss", 0))
        self._keep([member for member in members if self.standings[member].best_score == math.inf], pl_module)
        self._stop_finished_runs(trainer, pl_module)

    def _keep(self, members: list[int], module: MLPModule) -> None:
        if not members:
            return
        states = member_states(module.network, members), member_states(module.loss, members)
        for member, weights, loss_weights in zip(members, *states, strict=True):
            standing = self.standings[member]
            standing.weights, standing.loss_weights = weights, loss_weights
            standing.best_epoch = module.current_epoch + 1

    def _stop_finished_runs(self, trainer: Trainer, module: MLPModule) -> None:
        for run in module.runs:
            own = [self.standings[member] for member in run.members]
            run.over = all(map(self._is_done, own)) or not all(standing.finite for standing in own)
        trainer.should_stop |= all(run.over for run in module.runs)

    def state_dict(self) -> dict[str, Any]:
        """Patience is not stored, so a resumed run can be given more."""
        return {
            "standings": [vars(standing) for standing in self.standings],
            "seconds": self.tick(),
            "monitor": self.monitor,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.standings = [Standing(**standing) for standing in state_dict["standings"]]
        self.seconds = state_dict["seconds"]
        if state_dict.get("monitor", self.monitor) != self.monitor:  # the old scores are of another kind
            self.standings = [replace(standing, best_score=math.inf, waited=0) for standing in self.standings]
