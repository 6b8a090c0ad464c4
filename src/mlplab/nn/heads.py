"""Heads: everything about a task that the network and the training loop must not know."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mlplab.errors import UserError
from mlplab.nn.standardising import offset_and_spread
from mlplab.tables.schema import Schema


@dataclass(frozen=True)
class Outcome:
    """Predictions beside the truth, in the user's units: what a metric is computed from."""

    values: Tensor  # (rows, classes) probabilities, or (rows, targets) probabilities or numbers; float64
    decisions: Tensor  # (rows, targets) class codes, or the numbers again
    targets: Tensor  # (rows, targets) class codes or numbers; float64

    def __getitem__(self, rows: Tensor | slice) -> "Outcome":
        return Outcome(self.values[rows], self.decisions[rows], self.targets[rows])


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

    def decide(self, values: Tensor) -> Tensor:
        return values

    def outcome(self, values: Tensor, targets: Tensor) -> Outcome:
        return Outcome(values, self.decide(values), targets)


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
    """The network learns standardised targets; values come back in the targets' own units."""

    offset: Tensor
    spread: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        if schema.classes:
            task = "binary" if len(schema.classes) == 2 else "multiclass"
            raise UserError(f"The target {schema.targets[0].name} holds classes, not numbers. Use task={task}.")
        self.outputs = len(schema.targets)
        self.register_buffer("offset", torch.zeros(self.outputs, dtype=torch.float64))
        self.register_buffer("spread", torch.ones(self.outputs, dtype=torch.float64))

    def fit(self, targets: Tensor) -> None:
        self.offset, self.spread = offset_and_spread(targets.double())

    def encode(self, targets: Tensor) -> Tensor:
        return ((targets - self.offset) / self.spread).float()

    def decode(self, encoded: Tensor) -> Tensor:
        return encoded.double() * self.spread.to(encoded.device) + self.offset.to(encoded.device)

    def forward(self, outputs: Tensor) -> Tensor:
        return self.decode(outputs)


def default_head(schema: Schema) -> type[Head]:
    """Choose the head that the schema's targets call for."""
    if not schema.classes:
        return RegressionHead
    if len(schema.targets) > 1:
        return MultilabelHead
    return BinaryHead if len(schema.classes) == 2 else MulticlassHead
