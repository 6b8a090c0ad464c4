"""The optimizer and its schedule, for one network or a stack."""

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from mlplab.errors import UserError
from mlplab.nn.model import Part
from mlplab.nn.stack import unwrap


@dataclass
class Optimization:
    optimizer: Part
    scheduler: Part | None = None
    scheduler_interval: str | None = None  # "step" or "epoch"
    lr_factors: Sequence[float] = ()  # each member's share of the optimizer's rate

    def __post_init__(self) -> None:
        self.spans_the_run = self.scheduler and "total_steps" in inspect.signature(self.scheduler.make).parameters
        self.scheduler_interval = self.scheduler_interval or ("step" if self.spans_the_run else "epoch")
        if self.scheduler_interval not in ("step", "epoch"):
            raise UserError(f"scheduler_interval={self.scheduler_interval} is not allowed. Use step or epoch.")

    def build(self, network: nn.Module, loss: nn.Module, total_steps: int) -> tuple[Optimizer, LRScheduler | None]:
        own = list(loss.parameters())
        optimizer = self.optimizer.build([*parameter_groups(network), *([{"params": own}] if own else [])], fused=True)
        for group in optimizer.param_groups:
            for setting in ("lr", "weight_decay"):
                if f"{setting}_factor" in group:
                    group[setting] *= group.pop(f"{setting}_factor")
        if any(factor != 1 for factor in self.lr_factors):
            _scale_updates(optimizer, self.lr_factors)
        return optimizer, self.scheduler.build(optimizer, total_steps=total_steps) if self.scheduler else None


def parameter_groups(network: nn.Module) -> list[dict[str, Any]]:
    """Return the network's own groups, which are dicts of `params`, `lr_factor` and `weight_decay_factor`, or one."""
    offered = getattr(unwrap(network), "parameter_groups", lambda: [{"params": network.parameters()}])()
    groups = [{**group, "params": list(group["params"])} for group in offered]
    return [group for group in groups if group["params"]]


def realign_schedule(scheduler: object) -> None:
    """Set the rates from the schedule. A checkpoint brings back the old ones, and the run may have grown longer."""
    if isinstance(scheduler, LambdaLR):
        groups = scheduler.optimizer.param_groups
        for group, full_rate, share in zip(groups, scheduler.base_lrs, scheduler.lr_lambdas, strict=True):
            group["lr"] = full_rate * share(scheduler.last_epoch)


def _scale_updates(optimizer: Optimizer, factors: Sequence[float]) -> None:
    """Give each member a share of the update. A stock optimizer's update is proportional to its rate."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    shares = torch.tensor(factors, device=parameters[0].device)
    weights = [shares.view(-1, *[1] * (parameter.dim() - 1)) for parameter in parameters]
    before = [torch.empty_like(parameter) for parameter in parameters]

    @torch.no_grad()
    def remember(*_: Any) -> None:
        for start, parameter in zip(before, parameters, strict=True):
            start.copy_(parameter)

    @torch.no_grad()
    def shorten(*_: Any) -> None:
        for parameter, start, weight in zip(parameters, before, weights, strict=True):
            torch.lerp(start, parameter, weight, out=parameter)

    optimizer.register_step_pre_hook(remember)
    optimizer.register_step_post_hook(shorten)


@torch.no_grad()
def clip_gradients(parameters: Iterable[Tensor], largest: float, by_value: bool, stacked: bool) -> None:
    """Clip by value or by norm. In a stack each member has its own norm, so that none shrinks another's gradient."""
    if by_value or not stacked:
        (nn.utils.clip_grad_value_ if by_value else nn.utils.clip_grad_norm_)(parameters, largest)
        return
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    norms = torch.cat([gradient.reshape(len(gradient), -1) for gradient in gradients], 1).norm(dim=1)
    shrink = (largest / (norms + 1e-6)).clamp(max=1)
    for gradient in gradients:
        gradient.mul_(shrink.view(-1, *[1] * (gradient.dim() - 1)))
