"""Heads: everything about a task that the network and the training loop must not know."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mlplab.errors import UserError
from mlplab.nn.regression_losses import trained_levels
from mlplab.nn.standardising import offset_and_spread
from mlplab.tables.schema import Schema

MAX_LOG = 30.0  # keeps a prediction finite


@dataclass(frozen=True)
class Outcome:
    """Predictions beside the truth, in the user's units: what a metric is computed from."""

    values: Tensor  # (rows, classes) probabilities, or (rows, targets) probabilities or numbers; float64
    decisions: Tensor  # (rows, targets) class codes, or the numbers again
    targets: Tensor  # (rows, targets) class codes or numbers; float64
    weights: Tensor | None = None  # (rows,), where the rows do not count alike
    naive_errors: Tensor | None = None  # (rows,), of a forecast: its series' mean change over a season

    def __getitem__(self, rows: Tensor | slice) -> "Outcome":
        weights, naive_errors = (None if own is None else own[rows] for own in (self.weights, self.naive_errors))
        return Outcome(self.values[rows], self.decisions[rows], self.targets[rows], weights, naive_errors)

    @property
    def row_weights(self) -> Tensor:
        return torch.ones_like(self.targets[:, 0]) if self.weights is None else self.weights.double()

    def of_target(self, at: int) -> "Outcome":
        """Keep one of several targets. A label's probability becomes one for each of its two classes."""
        values, decisions, targets = (part[:, at : at + 1] for part in (self.values, self.decisions, self.targets))
        values = values if decisions.is_floating_point() else torch.cat([1 - values, values], 1)
        return Outcome(values, decisions, targets, self.weights)


class Head(nn.Module):
    """Sets the number of `outputs`, shapes targets for the loss, and turns outputs into values (`forward`)."""

    outputs: int
    tolerates_rounding = False  # whether hidden layers in bfloat16 cost this task nothing

    def fit(self, targets: Tensor) -> None:
        """Learn what `encode` needs from the training rows' targets."""

    def encode(self, targets: Tensor) -> Tensor:
        """Turn raw targets into what the loss takes."""
        return targets.float()

    def decode(self, encoded: Tensor) -> Tensor:
        return encoded.double().reshape(len(encoded), -1)

    def as_outputs(self, encoded: Tensor) -> Tensor:
        """Turn encoded targets into what a network's `prepare` method takes."""
        return encoded

    def for_rows(self, values: Tensor, raw: Tensor) -> Tensor:
        """Finish values that are relative to their own raw rows, as a forecast is to its window."""
        return values

    def for_targets(self, values: Tensor, targets: Tensor) -> Tensor:
        """Do the same from the rows' raw targets."""
        return values

    def decide(self, values: Tensor) -> Tensor:
        return values

    def outcome(self, values: Tensor, targets: Tensor, weights: Tensor | None = None) -> Outcome:
        return Outcome(values, self.decide(values), targets, weights)


class ClassHead(Head):
    """Outputs are logits. Probabilities are float64, so that confident rows do not tie at 0 or 1."""

    temperature: Tensor
    tolerates_rounding = True

    def __init__(self, schema: Schema, outputs: int) -> None:
        super().__init__()
        if not schema.classes:
            raise UserError(f"The target {schema.targets[0].name} holds numbers, not classes. Use task=regression.")
        self.outputs = outputs
        self.register_buffer("temperature", torch.tensor(1.0, dtype=torch.float64))

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs.double() / self.temperature


class MulticlassHead(ClassHead):
    def __init__(self, schema: Schema) -> None:
        super().__init__(schema, len(schema.classes))
        if len(schema.targets) > 1:
            raise UserError("A multiclass head takes one target column. Use task=multilabel for several.")

    def encode(self, targets: Tensor) -> Tensor:
        return targets[:, 0].long()

    def forward(self, outputs: Tensor) -> Tensor:
        return self.logits(outputs).softmax(1)

    def decide(self, values: Tensor) -> Tensor:
        return values.argmax(1, keepdim=True)


class YesOrNoHead(ClassHead):
    """One decision for each target column, between its two classes."""

    threshold: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema, len(schema.targets))
        for target in schema.targets:
            if len(target.categories) != 2:
                raise UserError(
                    f"This head needs two classes, but {target.name} has {len(target.categories)}. Use task=multiclass."
                )
        self.register_buffer("threshold", torch.tensor(0.5, dtype=torch.float64))

    def forward(self, outputs: Tensor) -> Tensor:
        return self.logits(outputs).sigmoid()

    def decide(self, values: Tensor) -> Tensor:
        return (values >= self.threshold).long()


class MultilabelHead(YesOrNoHead):
    """A target's value is the probability of its second class."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        if len(schema.targets) == 1:
            raise UserError("A multilabel head takes several target columns. Use task=binary for one.")


class BinaryHead(YesOrNoHead):
    """One logit, reported as a probability for each of the two classes."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        if len(schema.targets) > 1:
            raise UserError("A binary head takes one target column. Use task=multilabel for several.")

    def forward(self, outputs: Tensor) -> Tensor:
        return super().forward(torch.cat([-outputs, outputs], 1))

    def decide(self, values: Tensor) -> Tensor:
        return super().decide(values[:, 1:])


class RegressionHead(Head):
    """The network learns standardised targets; values come back in the targets' own units.

    With `log_outputs` it learns the logarithm of a target over its mean, and with `quantiles` each of those.
    With `raw_targets` the loss gets targets as they are. Under `clip`, a target that was never negative in training
    gets no negative value.
    """

    offset: Tensor
    spread: Tensor
    floor: Tensor

    def __init__(
        self,
        schema: Schema,
        raw_targets: bool = False,
        log_outputs: bool = False,
        quantiles: Sequence[float] = (),
        clip: bool = True,
    ) -> None:
        super().__init__()
        if schema.classes:
            task = "binary" if len(schema.classes) == 2 else "multiclass"
            raise UserError(f"The target {schema.targets[0].name} holds classes, not numbers. Use task={task}.")
        self.names = [target.name for target in schema.targets]
        self.raw_targets, self.log_outputs, self.clip = raw_targets or log_outputs, log_outputs, clip
        self.quantiles = trained_levels(quantiles)
        self.outputs = len(self.names) * max(len(self.quantiles), 1)  # each quantile has one for each target
        self.register_buffer("offset", torch.zeros(len(self.names), dtype=torch.float64))
        self.register_buffer("spread", torch.ones(len(self.names), dtype=torch.float64))
        self.register_buffer("floor", torch.full((len(self.names),), -torch.inf, dtype=torch.float64))

    def fit(self, targets: Tensor) -> None:
        self.fit_floor(targets)
        self.offset, self.spread = offset_and_spread(targets.double())
        if self.log_outputs:
            self.offset, self.spread = torch.zeros_like(self.offset), torch.where(self.offset > 0, self.offset, 1.0)

    def fit_floor(self, targets: Tensor) -> None:
        is_signed = (targets < 0).any(0)
        if self.log_outputs and is_signed.any():
            name = self.names[int(is_signed.long().argmax())]
            raise UserError(f"This loss is for amounts from 0, and {name} is negative in some rows. Use loss=mse.")
        self.floor = torch.where(is_signed | (not self.clip), -torch.inf, 0.0).double()

    def encode(self, targets: Tensor) -> Tensor:
        return (targets if self.raw_targets else (targets - self.offset) / self.spread).float()

    def decode(self, encoded: Tensor) -> Tensor:
        return encoded.double() if self.raw_targets else self.in_own_units(encoded)

    def as_outputs(self, encoded: Tensor) -> Tensor:
        if self.log_outputs:  # a count of 0 has no logarithm, so the mean stands for every row
            return torch.zeros_like(encoded)
        standardised = ((encoded - self.offset) / self.spread).float() if self.raw_targets else encoded
        return standardised.repeat(1, max(len(self.quantiles), 1))

    def in_own_units(self, standardised: Tensor) -> Tensor:
        return standardised.double() * self.spread.to(standardised.device) + self.offset.to(standardised.device)

    def forward(self, outputs: Tensor) -> Tensor:
        if self.log_outputs:
            outputs = outputs.clamp_max(MAX_LOG).exp()
        if self.quantiles:  # sorted, so that they do not cross
            outputs = outputs.unflatten(1, (len(self.quantiles), -1)).sort(1).values
        return torch.maximum(self.in_own_units(outputs), self.floor.to(outputs.device)).flatten(1)

    def decide(self, values: Tensor) -> Tensor:
        """Of several quantiles, take the median."""
        if len(self.quantiles) < 2:
            return values
        return values.unflatten(1, (len(self.quantiles), len(self.names)))[:, self.quantiles.index(0.5)]

    def outcome(self, values: Tensor, targets: Tensor, weights: Tensor | None = None) -> Outcome:
        decisions = self.decide(values)
        return Outcome(decisions, decisions, targets, weights)


def default_head(schema: Schema) -> type[Head]:
    """Choose the head that the schema's targets call for."""
    if not schema.classes:
        return RegressionHead
    if len(schema.targets) > 1:
        return MultilabelHead
    return BinaryHead if len(schema.classes) == 2 else MulticlassHead
