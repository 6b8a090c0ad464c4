"""The fast route: one Lightning batch holds a block of steps, and each step replays a trace of the module's own."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from mlplab.data.batches import Batch, TrainBatches
from mlplab.errors import UserError
from mlplab.training.compiling import compiled
from mlplab.training.cuda_graph import capture
from mlplab.training.module import MLPModule
from mlplab.training.route import fingerprint
from mlplab.training.streamlining import streamline
from mlplab.training.tracing import Step, rehearsal, trace, whole_step

log = logging.getLogger(__name__)

TRACE_FROM_STEPS = {"cpu": 500, "cuda": 120}  # a batch shape that comes up less often would not repay its trace
TRACE_STACKS_FROM_STEPS = 150  # a trace also saves them the cost of vmap


class FastModule(MLPModule):
    """Takes its batches with a leading step axis, and leaves Lightning's loop nothing to do but count."""

    def on_train_start(self) -> None:
        super().on_train_start()
        self._steps: dict[int, Step] = {}  # by the rows in a batch
        self._blocks: dict[torch.Size, Step] = {}
        self._traced_settings: object = None

    def total_steps(self) -> int:
        blocks = super().total_steps()  # Lightning makes its loader to count them
        return blocks // len(self._batches) * self._batches.steps

    @property
    def _batches(self) -> TrainBatches:
        return cast(TrainBatches, self.trainer.train_dataloader)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        if batch_idx == 0:
            self._forget_stale_traces()
        features, targets = batch
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            arguments = features, targets, self._take_rates(len(features))
            if features.shape not in self._blocks:
                self._blocks[features.shape] = self._prepare_block(*arguments)
            losses, outputs = self._blocks[features.shape](*arguments)

        # (steps, [members,] rows, ...) -> (members, steps * rows, ...)
        outputs, targets = (
            part.transpose(0, 1).flatten(1, 2) if self.stacked else part.flatten(0, 1)[None]
            for part in (outputs, targets)
        )
        self.training_tally.add(outputs, targets, losses.mean(0).reshape(-1))
        self.first_losses = self.first_losses or losses[0].flatten().tolist()
        progress = self.trainer.fit_loop.epoch_loop.automatic_optimization.optim_progress.optimizer.step
        progress.total.completed += len(features) - 1  # for global_step: Lightning counts one step for the block
        return losses[-1].sum()

    def _forget_stale_traces(self) -> None:
        """Between epochs a callback may freeze a layer or change a setting that a trace has baked in."""
        if self.trainer.accumulate_grad_batches != 1 or self.trainer.gradient_clip_val:
            raise UserError("A callback turned on clipping or accumulation, which needs speed.fast=false.")
        groups = self.trainer.optimizers[0].param_groups
        settings = [{k: v for k, v in group.items() if k not in ("lr", "params")} for group in groups]
        current = fingerprint(self.network), fingerprint(self.loss), settings
        if current != self._traced_settings:
            self._steps, self._blocks, self._traced_settings = {}, {}, current

    def _take_rates(self, steps: int) -> Tensor:
        """The next (steps, parameter groups) learning rates, moving a per-step scheduler past them."""
        groups, scheduler = self.trainer.optimizers[0].param_groups, self.lr_schedulers()
        rates = []
        for _ in range(steps):
            rates.append([group["lr"] for group in groups])
            if scheduler and self.optimization.interval == "step":
                super().lr_scheduler_step(scheduler, None)
        return torch.tensor(rates, dtype=torch.float64 if self.device.type == "cpu" else torch.float32)

    def _prepare_block(self, features: Tensor, targets: Tensor, rates: Tensor) -> Step:
        optimizer, speed = self.trainer.optimizers[0], self.runs[0].config["speed"]
        step = whole_step(self.loss_and_outputs, optimizer, bf16=self.trainer.precision == "bf16-mixed")
        rates, rows = rates.to(self.device), features.shape[-2]
        steps = self._batches.steps_of(rows) * (self.trainer.max_epochs or 0)
        repays = steps >= TRACE_FROM_STEPS[self.device.type] or (self.stacked and steps >= TRACE_STACKS_FROM_STEPS)
        if not (repays or (speed["compile"] and not self._steps)):
            return partial(_run_block, step)
        if rows not in self._steps:
            log.info("Tracing the step for batches of %d rows.", rows)
            example = features[0], targets[0], *rates[0]
            with rehearsal(self, optimizer):
                traced = trace(step, *example)
                self._steps[rows] = compiled(traced, *example) if speed["compile"] else streamline(traced)
        block: Step = partial(_run_block, self._steps[rows])
        if self.device.type == "cuda" and speed["cuda_graph"]:
            with rehearsal(self, optimizer):
                block = capture(block, features, targets, rates)
        return block if speed["compile"] else torch.inference_mode()(block)

    def backward(self, *_: Any, **__: Any) -> None:
        """The block has done it."""

    def optimizer_step(self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None) -> None:
        optimizer_closure()

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if self.optimization.interval != "step":
            super().lr_scheduler_step(scheduler, metric)


def _run_block(step: Callable[..., Any], features: Tensor, targets: Tensor, rates: Tensor) -> tuple[Tensor, Tensor]:
    losses, outputs = zip(*map(step, features, targets, *rates.to(features.device).T), strict=True)
    return torch.stack(losses), torch.stack(outputs)
