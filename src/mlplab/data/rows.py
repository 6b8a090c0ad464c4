"""A whole dataset as raw tensors."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from mlplab.data.arrays import as_inputs, as_targets, as_weights
from mlplab.errors import UserError, suggest
from mlplab.tables.schema import Column, Schema


@dataclass
class Rows:
    """A whole dataset, unscaled. The last `given_test_rows` rows are a test set that came with it."""

    schema: Schema
    inputs: torch.Tensor  # (rows, input columns)
    targets: torch.Tensor  # (rows, target columns): class codes or numbers
    given_test_rows: int = 0
    swapped: bool = False  # the two classes changed places, to put the positive second
    weights: torch.Tensor | None = None  # (rows,), if the schema names a weight or an exposure
    numbers: np.ndarray | None = None  # each row's position in its file, where that is not its position here

    @classmethod
    def of(
        cls,
        schema: Schema,
        inputs: ArrayLike,
        targets: ArrayLike,
        given_test_rows: int = 0,
        weights: ArrayLike | None = None,
    ) -> "Rows":
        """Check and convert arrays, tensors, lists or DataFrames. A class is its code, or its name if that is text."""
        raw, truth = as_inputs(inputs, schema), as_targets(targets, schema)
        if len(raw) != len(truth):
            raise UserError(f"There are {len(raw):,} rows of inputs and {len(truth):,} of targets. Give each row both.")
        if not 0 <= given_test_rows < len(raw):
            raise UserError(f"given_test_rows={given_test_rows} must count some of the {len(raw):,} rows, not all.")
        rows = cls(schema, torch.from_numpy(raw), torch.from_numpy(truth), given_test_rows)
        if weights is None:
            return rows
        schema = replace(schema, weight=schema.weight or Column("weight"))
        return replace(rows, schema=schema, weights=torch.from_numpy(as_weights(weights, len(raw))))

    def weights_of(self, rows: torch.Tensor | np.ndarray) -> torch.Tensor | None:
        return None if self.weights is None else self.weights[rows]

    @cached_property
    def digest(self) -> str:
        """A hash of the values and of what they mean."""
        digest = hashlib.sha256(json.dumps([column_meanings(self.schema), self.given_test_rows]).encode())
        for tensor in (self.inputs, self.targets, *([] if self.weights is None else [self.weights])):
            digest.update(tensor.contiguous().numpy().data)
        return digest.hexdigest()[:16]

    def inner_folds(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Assign each of these training rows to a fold, for features that are fitted on the targets."""
        return np.random.default_rng(0).permutation(len(rows)) % count

    def with_positive(self, name: str) -> Self:
        """Make this class the second of the two, which everything downstream takes to be the positive one."""
        target, *others = self.schema.targets
        if others or len(target.categories) != 2:
            raise UserError(f"dataset.positive={name} needs one target with two classes. Leave it out.")
        alike = [label for label in target.categories if label.casefold() == name.casefold()]
        label = alike[0] if len(alike) == 1 else name
        if label not in target.categories:
            hint = suggest(name, target.categories)
            raise UserError(f"dataset.positive={name} is not a class of {target.name}. {hint}")
        if label == target.categories[1]:
            return self
        target = replace(target, categories=target.categories[::-1])
        return replace(self, schema=replace(self.schema, targets=(target,)), targets=1 - self.targets, swapped=True)


def column_meanings(schema: Schema) -> list[tuple[str, str, tuple[str, ...]]]:
    """List what each slot of a raw row stands for. A release may add other fields to a schema, so they are left out."""
    return [(column.name, column.kind, column.categories) for column in (*schema.inputs, *schema.targets)]
