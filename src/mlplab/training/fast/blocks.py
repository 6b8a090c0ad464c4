"""Runs a block of training steps, and keeps Lightning's counters as if it had run each one."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import LearningRateMonitor
from torch import Tensor, nn

from mlplab.data.folds import Batch
from mlplab.data.loaders import TrainLoader
from mlplab.errors import UserError
from mlplab.training.callbacks.base import callbacks_of
from mlplab.training.fast.compiling import compiled
from mlplab.training.fast.cuda_graph import capture
from mlplab.training.fast.streamlining import streamline
from mlplab.training.fast.tracing import Step, restoring_state, trace, whole_step
from mlplab.training.module import MLPModule

log = logging.getLogger(__name__)

TRACE_FROM_STEPS = {"cpu": 500, "cuda": 120}  # a batch shape that comes up less often would not repay its trace
TRACE_STACKS_FROM_STEPS = 90  # a trace also saves them the cost of vmap
PLAIN = (bool, int, float, str, type(None))
CONTAINERS = (list, tuple, dict)


def repays_tracing(module: MLPModule, trainer: Trainer, steps_per_epoch: int) -> bool:
    epochs = trainer.max_epochs if trainer.max_epochs and trainer.max_epochs > 0 else math.inf
    fewest = TRACE_FROM_STEPS[trainer.strategy.root_device.type]
    return steps_per_epoch * epochs >= (min(fewest, TRACE_STACKS_FROM_STEPS) if module.stacked else fewest)


class BlockRunner:
    def __init__(self, module: MLPModule, cuda_graph: bool, compile: bool) -> None:
        self.module, self.trainer, self.cuda_graph, self.compile = module, module.trainer, cuda_graph, compile
        self.optimizer = self.trainer.optimizers[0]
        monitors = callbacks_of(self.trainer, LearningRateMonitor)
        self._monitors = [monitor for monitor in monitors if monitor.logging_interval != "epoch"]
        self._steps: dict[int, Step] = {}  # by the rows in a batch
        self._blocks: dict[torch.Size, Step] = {}
        self._traced_settings: object = None

    def run(self, block: Batch, starts_epoch: bool) -> tuple[Tensor, Tensor]:
        """Take the steps, and return their losses and outputs."""
        features, targets = block
        if self.trainer.fit_loop._skip_backward:  # StochasticWeightAveraging's pass for BatchNorm's statistics
            with torch.no_grad():
                return _run_block(self.module.loss_and_outputs, features, targets)
        if starts_epoch:
            self._forget_stale_traces()
            self._pin_logged_values()
        with torch.no_grad(), torch.autocast(features.device.type, enabled=False):
            arguments = features, targets, self._count_steps(len(features))
            if features.shape not in self._blocks:
                self._blocks[features.shape] = self._prepare_block(*arguments)
            return self._blocks[features.shape](*arguments)

    def _forget_stale_traces(self) -> None:
        """Drop the traces if a callback has frozen a layer, or changed a setting that they have baked in."""
        if self.trainer.accumulate_grad_batches != 1:
            raise UserError("A callback turned on gradient accumulation, which needs speed.fast=false.")
        groups = [
            {k: v for k, v in group.items() if k not in ("lr", "params")} for group in self.optimizer.param_groups
        ]
        clipping = self.trainer.gradient_clip_val, self.trainer.gradient_clip_algorithm
        current = fingerprint(self.module.network), fingerprint(self.module.loss), groups, clipping
        if current != self._traced_settings:
            self._steps, self._blocks, self._traced_settings = {}, {}, current

    def _pin_logged_values(self) -> None:
        """Skip Lightning's move of each logged value to the CPU that it is on, which is most of `self.log`'s time."""
        loop = self.trainer.fit_loop.epoch_loop
        for value in (*loop._results.values(), *loop.val_loop._results.values()):
            if self.module.device.type == "cpu":
                value.to = partial(_unmoved, value)

    def _count_steps(self, steps: int) -> Tensor:
        """Move the counters and a per-step scheduler past these steps, and return their (steps, groups) rates."""
        trainer, loop, rates = self.trainer, self.trainer.fit_loop.epoch_loop, []
        schedulers = [config.scheduler for config in trainer.lr_scheduler_configs if config.interval == "step"]
        for step in range(steps):
            if step:  # Lightning does this for the first
                loop._batches_that_stepped += 1
                for monitor in self._monitors:
                    monitor.on_train_batch_start(trainer)
            rates.append([group["lr"] for group in self.optimizer.param_groups])
            for scheduler in schedulers:
                MLPModule.lr_scheduler_step(self.module, scheduler, None)
        loop.automatic_optimization.optim_progress.optimizer.step.total.completed += steps - 1  # global_step
        return torch.tensor(rates, dtype=torch.float64 if self.module.device.type == "cpu" else torch.float32)

    def _prepare_block(self, features: Tensor, targets: Tensor, rates: Tensor) -> Step:
        module, trainer, clip = self.module, self.trainer, None
        if trainer.gradient_clip_val:
            settings = trainer.gradient_clip_val, trainer.gradient_clip_algorithm
            clip = partial(module.configure_gradient_clipping, self.optimizer, *settings)
        step = whole_step(module.loss_and_outputs, self.optimizer, trainer.precision == "bf16-mixed", clip)
        rates, rows = rates.to(module.device), features.shape[-2]
        repays = repays_tracing(module, trainer, cast(TrainLoader, trainer.train_dataloader).steps_of(rows))
        if not (repays or (self.compile and not self._steps)):
            return partial(_run_block, step)
        if rows not in self._steps:
            log.info("Tracing the step for batches of %d rows.", rows)
            example = features[0], targets[0], *rates[0]
            with restoring_state(module, self.optimizer):
                traced = trace(step, *example)
                self._steps[rows] = compiled(traced, *example) if self.compile else streamline(traced)
        block: Step = partial(_run_block, self._steps[rows])
        if module.device.type == "cuda" and self.cuda_graph:
            with restoring_state(module, self.optimizer):
                block = capture(block, features, targets, rates)
        return block if self.compile else torch.inference_mode()(block)


def _unmoved(value: object, *_: object, **__: object) -> object:
    return value


def _run_block(
    step: Callable[..., Any], features: Tensor, targets: Tensor, rates: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    by_group = () if rates is None else rates.to(features.device).T
    losses, outputs = zip(*map(step, features, targets, *by_group), strict=True)
    return torch.stack(losses), torch.stack(outputs)


def fingerprint(module: nn.Module) -> list[object]:
    """List all that a trace takes for constant: plain attributes, hooks, and which tensors are in use and learn."""
    found: list[object] = []
    for part in module.modules():
        for value in vars(part).values():
            if isinstance(value, PLAIN):
                found.append(value)
            elif isinstance(value, CONTAINERS):
                found.append(list(map(id, value.values() if isinstance(value, dict) else value)) if value else None)
        tensors = (*vars(part).values(), *part._parameters.values(), *part._buffers.values())
        found += [(tensor.data_ptr(), tensor.requires_grad) for tensor in tensors if isinstance(tensor, Tensor)]
    return found
