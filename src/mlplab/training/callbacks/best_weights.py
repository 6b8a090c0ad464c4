"""Each member's best weights, kept in memory, and whether it has diverged."""

import math
import statistics
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from mlplab.nn.stack import State
from mlplab.training.callbacks.base import callbacks_of, module_of
from mlplab.training.module import MLPModule

BLOW_UP = 100  # a last training loss this many times the first batch's, or 1 if that is more, is divergence


@dataclass
class MemberState:
    epochs: int = 0
    best_epoch: int = 0  # counted from 1
    best_score: float = math.inf  # lower is better
    wait_count: int = 0  # validations since the best
    first_loss: float | None = None
    last_loss: float = 0.0
    finite: bool = True
    weights: State = field(default_factory=dict)  # of the network and the loss, which may learn too
    network_losses: list[float] = field(default_factory=list)  # the best of each network, in an ensemble of them

    @property
    def diverged(self) -> bool:
        return not self.finite or self.last_loss > BLOW_UP * max(self.first_loss or 0, 1)


class BestWeights(Callback):
    """Keeps the weights with each member's best validation score, or without one its last weights.

    Weights that another callback puts in as training ends, such as an average, win over both.
    """

    def __init__(self, monitor: str | None = None, mode: str = "min", min_delta: float = 0.0) -> None:
        self.monitor, self.sign, self.min_delta = monitor, 1 if mode == "min" else -1, abs(min_delta)
        self.states: list[MemberState] = []
        self.stopped: set[int] = set()  # members whose state is final, while the stack may train on
        self.changed_after_training = False
        self._validated: State = {}
        self._trained: State = {}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.states = [MemberState() for _ in module_of(trainer).ensemble.members]

    def is_over(self, run: range) -> bool:
        return self.stopped.issuperset(run) or not all(self.states[member].finite for member in run)

    def stop(self, trainer: Trainer, members: set[int]) -> None:
        """Freeze these members' states, and end the fit once every run is over."""
        self.stopped |= members
        trainer.should_stop |= all(map(self.is_over, module_of(trainer).ensemble.runs))

    def _running(self, module: MLPModule) -> list[int]:
        return [member for member in module.active if member not in self.stopped]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.stop(trainer, set())  # a resumed run may have diverged

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = module_of(trainer)
        module.active = [member for run in module.ensemble.runs if not self.is_over(run) for member in run]

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx == 0 and self.monitor:  # a weight average is swapped in only while the batches run
            self._validated = _copy_of(pl_module)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking or not self.monitor:
            return
        module = module_of(trainer)
        for member in self._running(module):
            state, score = self.states[member], self.sign * module.scores[member][self.monitor]
            weights = state.weights
            if score < state.best_score - self.min_delta:
                state.best_score, state.wait_count, state.best_epoch = score, 0, trainer.current_epoch + 1
                state.weights = module.member_state(member, self._validated)
            elif not math.isnan(score):
                state.wait_count += 1
            if module.has_networks and self.monitor == "val/loss":
                self._keep_best_networks(module, member, weights)

    def _keep_best_networks(self, module: MLPModule, member: int, earlier: State) -> None:
        """Let each network keep its own best epoch, judged on the other folds so that no score is flattered."""
        run = next(run for run in module.ensemble.runs if member in run)
        judges = [module.network_losses[other] for other in run if other != member or len(run) == 1]
        state, losses = self.states[member], list(map(statistics.fmean, zip(*judges, strict=True)))
        bests, latest = state.network_losses or [math.inf] * len(losses), module.member_state(member, self._validated)
        state.network_losses, state.weights = list(map(min, bests, losses)), dict(state.weights or latest)
        for at, (best, loss) in enumerate(zip(bests, losses, strict=True)):
            source, prefix = latest if loss < best else earlier, f"network.networks.{at}."
            state.weights |= {name: value for name, value in source.items() if name.startswith(prefix)}

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = module_of(trainer)
        module.log_training_scores()
        self._trained = _copy_of(module)
        for member in self._running(module):
            state, scores = self.states[member], module.scores[member]
            state.epochs, state.last_loss = trainer.current_epoch + 1, scores["train/loss"]
            if state.first_loss is None:
                state.first_loss = module.first_losses[member]
            state.finite = math.isfinite(state.last_loss + scores.get("val/loss", 0))
            if state.best_score == math.inf:
                state.weights, state.best_epoch = module.member_state(member, self._trained), state.epochs
        self.stop(trainer, set())

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module, final = module_of(trainer), pl_module.state_dict()
        if not self._trained or _equal(final, self._trained):
            return
        self.changed_after_training = True
        was_validated = _equal(final, self._validated)  # then it has had its chance to be the best
        for member, state in enumerate(self.states):
            if not (was_validated and state.best_score < math.inf):
                state.weights, state.best_epoch = module.member_state(member, final), state.epochs

    def state_dict(self) -> dict[str, Any]:
        return {"states": [vars(state) for state in self.states], "monitor": self.monitor}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.states = [MemberState(**state) for state in state_dict["states"]]
        if state_dict["monitor"] != self.monitor:  # the old scores are of another kind
            self.states = [
                replace(state, best_score=math.inf, wait_count=0, network_losses=[]) for state in self.states
            ]


def best_weights_of(trainer: Trainer) -> BestWeights:
    return callbacks_of(trainer, BestWeights)[0]


def _copy_of(module: LightningModule) -> State:
    return {name: value.clone() for name, value in module.state_dict().items()}


def _equal(one: State, other: State) -> bool:
    return bool(other) and all(torch.allclose(one[name].cpu(), other[name].cpu(), 0, 0, True) for name in one)
