"""What stands between a head and any loss: the targets' own units, and row weights.

A row's weight travels as one more column of its encoded targets, so a batch is still features and targets.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from mlplab.errors import UserError
from mlplab.nn.forecast_head import ForecastHead, Masked
from mlplab.nn.heads import Head, MulticlassHead, RegressionHead
from mlplab.nn.losses import CrossEntropy
from mlplab.nn.model import Part
from mlplab.nn.regression_losses import USUAL_QUANTILES, Quantile


def head_for(head: Part, loss: Part, example: object = None) -> Part:
    """Give a regression head the settings that the loss asks for. `example` is the loss, if it is built already."""
    source: Any = example if isinstance(example, nn.Module) else loss.make
    if head.make not in (RegressionHead, ForecastHead):
        return head
    asked = {key: True for key in ("raw_targets", "log_outputs") if getattr(source, key, False) is True}
    if source is nn.PoissonNLLLoss or isinstance(source, nn.PoissonNLLLoss):
        if not loss.settings.get("log_input", getattr(source, "log_input", True)):
            raise UserError("PoissonNLLLoss needs log_input=true, since a network's outputs can be negative.")
        asked["log_outputs"] = True
    if source is Quantile:
        return replace(
            head, settings={**head.settings, "quantiles": list(loss.settings.get("quantiles", USUAL_QUANTILES))}
        )
    if isinstance(source, Quantile):
        raise UserError("Pass the class, or functools.partial(Quantile, quantiles=[...]), as the loss.")
    settings = {**head.settings, **asked}
    if head.make is ForecastHead and settings.keys() & {"raw_targets", "log_outputs"}:
        raise UserError(
            "A forecaster scales each window, so its loss cannot have raw targets. Use loss=quantile or mse."
        )
    return replace(head, settings=settings)


def build_loss(part: Part, head: Head, is_weighted: bool) -> nn.Module:
    loss = part.build(outputs=head.outputs)
    if not isinstance(loss, nn.Module):
        raise UserError(f"The loss must be an nn.Module, not a {type(loss).__name__}.")
    if isinstance(head, ForecastHead):
        return Masked(loss, head.horizon)
    if isinstance(head, RegressionHead) and head.raw_targets:
        loss = InOwnUnits(loss, head)
    return Weighted(loss, isinstance(head, MulticlassHead)) if is_weighted else loss


def prepare_loss(loss: nn.Module, head: Head, targets: Tensor) -> None:
    """Show a loss the fitted head, and the encoded targets of its training rows."""
    if isinstance(loss, InOwnUnits):
        loss.follow(head)
    if isinstance(loss, InOwnUnits | Weighted | Masked):
        prepare_loss(loss.loss, head, head.as_outputs(targets) if isinstance(loss, Masked) else targets)
    elif callable(prepare := getattr(loss, "prepare", None)):
        prepare(targets)


def join_weights(encoded: Tensor, weights: Tensor | None) -> Tensor:
    """Add the weights, scaled to a mean of 1, as a last column."""
    if weights is None:
        return encoded
    shares = weights / weights.mean().clamp_min(1e-300)
    return torch.column_stack([encoded.float(), shares.float()])


def split_weights(targets: Tensor, head: Head, is_weighted: bool) -> tuple[Tensor, Tensor | None]:
    return _split(targets, isinstance(head, MulticlassHead)) if is_weighted else (targets, None)


def _split(targets: Tensor, are_codes: bool) -> tuple[Tensor, Tensor]:
    return targets[:, 0].long() if are_codes else targets[:, :-1], targets[:, -1]


class InOwnUnits(nn.Module):
    """A loss that gets predictions in the targets' own units, or their logarithms, while the network's stay near 0."""

    shift: Tensor
    scale: Tensor

    def __init__(self, loss: nn.Module, head: RegressionHead) -> None:
        super().__init__()
        self.loss = loss
        self.register_buffer("shift", torch.zeros(head.outputs))
        self.register_buffer("scale", torch.ones(head.outputs))

    def follow(self, head: Any) -> None:
        self.shift.copy_(head.spread.log() if head.log_outputs else head.offset)
        self.scale.copy_(torch.ones(()) if head.log_outputs else head.spread)

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self.loss(outputs * self.scale + self.shift, targets)


class Weighted(nn.Module):
    """The weighted mean of any loss, which is called on each row alone."""

    def __init__(self, loss: nn.Module, are_codes: bool) -> None:
        super().__init__()
        self.loss, self.are_codes = loss, are_codes

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        targets, weights = _split(targets, self.are_codes)
        if type(self.loss) in (CrossEntropy, nn.CrossEntropyLoss) and isinstance(self.loss.weight, Tensor):
            weights = weights * self.loss.weight[targets]  # the mean over one row cancels its class's weight
        return (torch.vmap(self.loss, randomness="different")(outputs[:, None], targets[:, None]) * weights).mean()
