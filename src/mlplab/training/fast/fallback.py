"""Why a fit needs Lightning's standard loop, if it does."""

import inspect
from functools import cache
from operator import attrgetter

import torch
from lightning.pytorch import Callback, Trainer, callbacks
from lightning.pytorch.plugins import MixedPrecision, Precision
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import nn

from mlplab.data.base import DataModule
from mlplab.training.callbacks.base import callbacks_of
from mlplab.training.fast import user_code
from mlplab.training.fast.blocks import repays_tracing
from mlplab.training.fast.streamlining import streamline
from mlplab.training.fast.tracing import trace, whole_step
from mlplab.training.module import MLPModule
from mlplab.training.optimization import Optimization

STEP_HOOKS = (
    *("on_train_batch_start", "on_train_batch_end", "on_before_backward", "on_after_backward"),
    *("on_before_optimizer_step", "on_before_zero_grad"),
)
TRANSFER_HOOKS = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")
MODULE_HOOKS = (
    *STEP_HOOKS,
    *TRANSFER_HOOKS,
    *("training_step", "backward", "optimizer_step", "optimizer_zero_grad", "lr_scheduler_step"),
    *("configure_optimizers", "configure_gradient_clipping", "configure_callbacks", "forward", "loss_and_outputs"),
)
TRACEABLE_OPTIMIZERS = (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW)  # fused, and their state starts at zero
LOOP_CHANGERS = (  # from hooks that are not per step
    *(callbacks.BaseFinetuning, callbacks.GradientAccumulationScheduler),
    *(callbacks.BatchSizeFinder, callbacks.LearningRateFinder),
)
PRIVATE_STATE = attrgetter(
    "fit_loop._skip_backward",
    "fit_loop.epoch_loop._results",
    "fit_loop.epoch_loop.val_loop._results",
    "fit_loop.epoch_loop._batches_that_stepped",
    "fit_loop.epoch_loop.automatic_optimization.optim_progress.optimizer.step.total.completed",
)


def fallback_reason(module: MLPModule, trainer: Trainer, data: object, stock: type) -> str | None:
    """Name what rules the fast route out. An exception means that a release has broken the route itself."""
    if not isinstance(data, DataModule):
        return "loaders that come from no mlplab DataModule"
    rows = data.prepared_data().folds[0].train
    code_reason = user_code.check(module, rows, trainer.precision)  # first, since it also speeds up the standard loop
    reason = (
        _trainer_reason(trainer)
        or _overridden(module, stock, MODULE_HOOKS)
        or _overridden(data, DataModule, ("train_dataloader", *TRANSFER_HOOKS))
        or next(filter(None, (_callback_reason(each) for each in callbacks_of(trainer, Callback))), None)
        or _optimizer_reason(module.optimization)
        or code_reason
    )
    if not reason:
        PRIVATE_STATE(trainer)
        if repays_tracing(module, trainer, max(len(rows) // data.batch_size, 1)):
            _try_tracing(module.optimization.optimizer.make)
    return reason


def _trainer_reason(trainer: Trainer) -> str | None:
    defaults = {
        **{"fast_dev_run": False, "overfit_batches": 0.0, "max_steps": -1, "min_steps": None},
        **{"accumulate_grad_batches": 1, "limit_train_batches": 1.0, "val_check_interval": 1.0},
    }
    for flag, default in defaults.items():
        value = getattr(trainer, flag)
        if value != default or (default == 1 and type(value) is not type(default)):  # 1 is one batch, and 1.0 all
            return f"trainer.{flag}={value}"
    if not isinstance(trainer.strategy, SingleDeviceStrategy):
        return f"the strategy {type(trainer.strategy).__name__}"
    if trainer._detect_anomaly:
        return "trainer.detect_anomaly=True"
    if not isinstance(trainer.profiler, PassThroughProfiler):  # type: ignore[attr-defined]
        return "trainer.profiler"
    device, is_stock = trainer.strategy.root_device.type, type(trainer.precision_plugin) in (Precision, MixedPrecision)
    if trainer.precision not in ("32-true", "bf16-mixed") or device not in ("cpu", "cuda") or not is_stock:
        return f"{trainer.precision} precision on {device}"
    return None


def _overridden(instance: object, base: type, hooks: tuple[str, ...]) -> str | None:
    kind = type(instance)
    return next((f"{kind.__name__}.{hook}" for hook in hooks if getattr(kind, hook) is not getattr(base, hook)), None)


def _callback_reason(callback: Callback) -> str | None:
    """Check a callback. Some of Lightning's own have per-batch hooks that their settings leave idle."""
    base: type = Callback
    if getattr(callback, "per_block", False) or isinstance(callback, callbacks.ProgressBar):
        return None
    if isinstance(callback, callbacks.ModelCheckpoint):
        if not (callback._every_n_train_steps or callback._train_time_interval):
            base = callbacks.ModelCheckpoint
    elif isinstance(callback, callbacks.LearningRateMonitor):
        if callback.logging_interval != "step":
            base = callbacks.LearningRateMonitor
    elif isinstance(callback, callbacks.EMAWeightAveraging) and callback.update_every_n_steps <= 0:
        base = callbacks.WeightAveraging
    if isinstance(callback, LOOP_CHANGERS) or _overridden(callback, base, STEP_HOOKS):
        return f"the callback {type(callback).__name__}, which acts on steps"
    return None


def _optimizer_reason(optimization: Optimization) -> str | None:
    optimizer, scheduler = optimization.optimizer, optimization.scheduler
    if optimizer.make not in TRACEABLE_OPTIMIZERS or optimizer.settings.get("dampening"):
        return f"the optimizer {getattr(optimizer.make, '__name__', optimizer.make)}"
    if not optimizer.settings.get("fused", True):
        return "optimizer.fused=false"
    if scheduler and "cycle_momentum" in inspect.signature(scheduler.make).parameters:
        return f"the scheduler {scheduler.make.__name__}, which changes more than the rate"
    return None


@cache
def _try_tracing(optimizer: type) -> None:
    """Trace and replay the smallest step, while a failure can still change the route."""
    weight, values = nn.Parameter(torch.ones(1)), torch.ones(1)
    step = whole_step(lambda x, y: ((weight * x).sum(), y), optimizer([weight], lr=0.1, fused=True), False, None)
    example = values, values.clone(), torch.tensor(0.1, dtype=torch.float64)
    with torch.no_grad():
        streamline(trace(step, *example))(*example)
