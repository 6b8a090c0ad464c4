"""What every dataset shares: raw rows, their splits, and the loaders."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from lightning.pytorch.utilities.seed import isolate_rng
from numpy.typing import ArrayLike

from mlplab.data.arrays import as_inputs, as_targets
from mlplab.data.batches import Feed, TrainBatches, ValidationBatches
from mlplab.data.positive import with_positive
from mlplab.data.seeding import seed_globally
from mlplab.data.splits import Split, deal_folds, hold_out
from mlplab.errors import UserError
from mlplab.nn.heads import Outcome
from mlplab.nn.model import Part
from mlplab.nn.scaling import Scaler
from mlplab.tables.schema import Schema


@dataclass
class Rows:
    """A whole dataset, unscaled. The last `given_test_rows` rows are a test set that came with it."""

    schema: Schema
    inputs: torch.Tensor  # (rows, input columns)
    targets: torch.Tensor  # (rows, target columns): class codes or numbers
    given_test_rows: int = 0
    swapped: bool = False  # the two classes changed places, to put the positive second

    @classmethod
    def of(cls, schema: Schema, inputs: ArrayLike, targets: ArrayLike, given_test_rows: int = 0) -> "Rows":
        """From arrays, tensors, lists or DataFrames. A class is given by its code, or by its name if that is text."""
        raw, truth = as_inputs(inputs, schema), as_targets(targets, schema)
        if len(raw) != len(truth):
            raise UserError(f"There are {len(raw):,} rows of inputs and {len(truth):,} of targets. Give each row both.")
        if not 0 <= given_test_rows < len(raw):
            raise UserError(f"given_test_rows={given_test_rows} must count some of the {len(raw):,} rows, not all.")
        return cls(schema, torch.from_numpy(raw), torch.from_numpy(truth), given_test_rows)

    @cached_property
    def digest(self) -> str:
        """Not of the whole schema, or a release that gives it a field would disown every earlier run."""
        columns = [(each.name, each.kind, each.categories) for each in (*self.schema.inputs, *self.schema.targets)]
        digest = hashlib.sha256(json.dumps([columns, self.given_test_rows]).encode())
        for tensor in (self.inputs, self.targets):
            digest.update(tensor.contiguous().numpy().data)
        return digest.hexdigest()[:16]


class DataModule(LightningDataModule):
    """A dataset is a subclass that implements `load`. Sizes under 1 are shares of the rows, others are counts."""

    feed: Feed  # set once each member's preprocessing has been fitted

    def __init__(
        self,
        batch_size: int = 32,
        scaling: str = "standard",
        val_size: float = 0.25,
        test_size: float = 0.2,
        split_seed: int = 0,
        positive: str | None = None,
    ) -> None:
        super().__init__()
        self.batch_size = batch_size
        self.scaling = scaling
        self.val_size = val_size
        self.test_size = test_size
        self.split_seed = split_seed
        self.positive = positive

    def load(self) -> Rows:
        raise NotImplementedError

    @cached_property
    def rows(self) -> Rows:
        with isolate_rng(include_cuda=False):
            seed_globally(0)  # every job of a sweep, and the report, must see the same generated rows
            rows = self.load()
        if not isinstance(rows, Rows):
            raise UserError(f"{type(self).__name__}.load must return Rows.of(schema, inputs, targets).")
        return with_positive(rows, self.positive)

    @cached_property
    def strata(self) -> np.ndarray:
        """Each row's class, as loaded, so that naming the positive one moves no row. Regression rows are all alike."""
        targets = self.rows.targets[:, 0].numpy()
        if not self.rows.schema.classes:
            return np.zeros(len(targets), dtype=np.int32)
        return targets.astype(np.int32) ^ self.rows.swapped

    @cached_property
    def test_rows(self) -> np.ndarray:
        everything = np.arange(len(self.rows.inputs))
        if self.rows.given_test_rows:
            return everything[-self.rows.given_test_rows :]
        return hold_out(everything, self.strata, self.test_size, self.split_seed, "dataset.test_size").val

    def splits(self, folds: int) -> list[Split]:
        """The rows outside the test set, divided once for each member."""
        rows = np.delete(np.arange(len(self.rows.inputs)), self.test_rows)
        if folds > 1:
            return deal_folds(rows, self.strata, folds, self.split_seed)
        return [hold_out(rows, self.strata, self.val_size, self.split_seed, "dataset.val_size")]

    def preprocessor(self) -> Part:
        return Part(Scaler, {"method": self.scaling})

    def description(self) -> str:
        """What the user should know about the rows before training."""
        return ""

    def references(self, test: Outcome) -> dict[str, Outcome]:
        """Further outcomes to score beside the test rows, such as a baseline's."""
        return {}

    def implied_overrides(self, config: dict[str, Any]) -> list[str]:
        """Overrides that follow from the rows, such as the task. The user's own win over them."""
        return []

    def train_dataloader(self) -> TrainBatches:
        assert self.trainer
        return TrainBatches(self.feed, self.batch_size, self.trainer)

    def val_dataloader(self) -> ValidationBatches:
        return ValidationBatches(self.feed)
