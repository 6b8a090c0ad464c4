"""The optimizer and its schedule, for one network or a stack."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from mlplab.nn.model import Part
from mlplab.nn.stack import unwrap


@dataclass(frozen=True)
class Optimization:
    optimizer: Part
    scheduler: Part | None = None
    interval: str = "epoch"  # how often the scheduler steps: "step" or "epoch"
    rate_factors: Sequence[float] = (1.0,)  # each member's share of the optimizer's rate

    def build(self, network: nn.Module, loss: nn.Module, total_steps: int) -> tuple[Optimizer, LRScheduler | None]:
        """A network may offer `parameter_groups()`: dicts of `params`, `lr_factor` and `weight_decay_factor`."""
        grouped = getattr(unwrap(network), "parameter_groups", lambda: [{"params": network.parameters()}])()
        groups = [{**group, "params": list(group["params"])} for group in [*grouped, {"params": loss.parameters()}]]
        optimizer = self.optimizer.build([group for group in groups if group["params"]], fused=True)
        for group in optimizer.param_groups:
            for setting in ("lr", "weight_decay"):
                if f"{setting}_factor" in group:
                    group[setting] *= group.pop(f"{setting}_factor")
        if any(factor != 1 for factor in self.rate_factors):
            _scale_updates(optimizer, self.rate_factors)
        return optimizer, self.scheduler.build(optimizer, total_steps=total_steps) if self.scheduler else None


def _scale_updates(optimizer: Optimizer, factors: Sequence[float]) -> None:
    """A stock optimizer's update is proportional to its rate, so a share of the update is a share of the rate."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    shares = torch.tensor(factors, device=parameters[0].device)
    weights = [shares.view(-1, *[1] * (parameter.dim() - 1)) for parameter in parameters]
    before = [torch.empty_like(parameter) for parameter in parameters]

    @torch.no_grad()
    def remember(*_: Any) -> None:
        torch._foreach_copy_(before, parameters)

    @torch.no_grad()
    def shorten(*_: Any) -> None:
        for parameter, start, weight in zip(parameters, before, weights, strict=True):
            torch.lerp(start, parameter, weight, out=parameter)

    optimizer.register_step_pre_hook(remember)
    optimizer.register_step_post_hook(shorten)


@torch.no_grad()
def clip_each_member(parameters: Sequence[Tensor], largest_norm: float) -> None:
    """One norm over the whole stack would let a member's gradient shrink the others'."""
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    norms = torch.cat([gradient.reshape(len(gradient), -1) for gradient in gradients], 1).norm(dim=1)
    shrink = (largest_norm / (norms + 1e-6)).clamp(max=1)
    for gradient in gradients:
        gradient.mul_(shrink.view(-1, *[1] * (gradient.dim() - 1)))
