"""From the `callbacks` group to the callbacks of a fit."""

from collections.abc import Sequence
from typing import Any

from lightning.pytorch import Callback
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping, ProgressBar, StochasticWeightAveraging
from torch import nn

from mlplab.config.schema import CallbackConfig
from mlplab.errors import UserError, suggest
from mlplab.training.callbacks import MemberEarlyStopping, RunCheckpoint
from mlplab.training.callbacks.best_weights import BestWeights
from mlplab.training.job import Job
from mlplab.training.module import MLPModule
from mlplab.training.parts import build, is_outside

SWITCHES = {Checkpoint: "enable_checkpointing", ProgressBar: "enable_progress_bar"}


def build_callbacks(jobs: Sequence[Job], module: MLPModule, validates: bool) -> list[Callback]:
    """Build the group's callbacks, behind a BestWeights that follows their early stopping."""
    config = jobs[0].config
    switched_off = tuple(kind for kind, flag in SWITCHES.items() if config.trainer.to_dict().get(flag) is False)
    built = [_build_callback(name, section, jobs) for name, section in config.callbacks.items() if section]
    callbacks = [callback for callback in built if not isinstance(callback, switched_off)]
    if _any(callbacks, Checkpoint) and not _any(callbacks, RunCheckpoint):  # `resume` needs its files
        callbacks.insert(0, RunCheckpoint([job.folder for job in jobs]))
    scores = [f"val/{name}" for name in ("loss", *module.curves)]
    _check_monitors(callbacks, [*(scores if validates else ()), *(name.replace("val/", "train/") for name in scores)])

    if _any(callbacks, StochasticWeightAveraging):
        if module.stacked and any(isinstance(layer, nn.BatchNorm1d) for layer in module.modules()):
            raise UserError("StochasticWeightAveraging cannot update BatchNorm in folds. Use folds=1, or another norm.")
        # Its average exists only after the last epoch.
        return [BestWeights(), *(callback for callback in callbacks if not isinstance(callback, MemberEarlyStopping))]
    for callback in callbacks:
        if isinstance(callback, EarlyStopping) and callback.monitor in scores:
            return [BestWeights(callback.monitor, callback.mode, callback.min_delta), *callbacks]
    return [BestWeights(), *callbacks]


def _build_callback(name: str, section: CallbackConfig, jobs: Sequence[Job]) -> Callback:
    config, metric = jobs[0].config, str(section.arguments.get("monitor")).rpartition("/")[2]
    offered: dict[str, Any] = {}
    if section.is_from("mlplab"):
        offered = {"config": config, "folders": [job.folder for job in jobs]}
    elif section.is_from("lightning"):
        offered = {"dirpath": jobs[0].folder.last_checkpoint.parent}
        if metric in config.metrics.scores and metric not in config.metrics.lower_is_better:
            offered["mode"] = "max"  # Lightning's default would keep the worst epoch
    callback = build(section, f"callbacks.{name}", **offered)
    if not isinstance(callback, Callback):
        raise UserError(f"callbacks.{name} must name a Lightning callback, not a {type(callback).__name__}.")
    return callback


def _check_monitors(callbacks: Sequence[Callback], logged: Sequence[str]) -> None:
    if any(map(is_outside, callbacks)):  # it may log further names
        return
    for callback in callbacks:
        monitor = getattr(callback, "monitor", None)
        if monitor not in (None, "epoch", "step", "lr", *logged) and not isinstance(callback, MemberEarlyStopping):
            raise UserError(
                f"{type(callback).__name__} monitors {monitor}, which is not logged. {suggest(monitor or '', logged)}"
            )


def _any(callbacks: Sequence[Callback], kind: type) -> bool:
    return any(isinstance(callback, kind) for callback in callbacks)
