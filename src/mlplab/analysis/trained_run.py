"""A finished run with its data, and the bounded samples of rows that every part of the report looks at."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from mlplab.analysis.events import Curve, read_curves
from mlplab.analysis.wording import held_out_name
from mlplab.config.checks import load_config
from mlplab.config.schema import Config
from mlplab.data.base import DataModule
from mlplab.data.folds import Batch, Fold
from mlplab.data.splits import Split
from mlplab.errors import UserError
from mlplab.nn.heads import Outcome
from mlplab.nn.loss_wrappers import join_weights
from mlplab.nn.metrics import Metrics
from mlplab.nn.model import Member, Model, in_chunks
from mlplab.runs.folder import RunFolder
from mlplab.runs.own_code import locate
from mlplab.runs.result import RunResult
from mlplab.runs.saved_model import load_model
from mlplab.tables.schema import Schema
from mlplab.training.build import build_metrics, loss_for
from mlplab.training.datamodules import stored_datamodule

MAX_ROWS, MAX_TEST_ROWS, MIN_ROWS = 4000, 20_000, 64
WORK_BUDGET = 6 * 10**9  # multiply-adds that one analysis may spend: a few tenths of a second
WORK_PER_CELL = 300  # preprocessing one raw value is memory-bound, and takes as long as this many multiply-adds


@dataclass(frozen=True)
class Sample:
    """Some rows in random order, with predictions for them."""

    rows: np.ndarray
    raw: Tensor
    outcome: Outcome

    def __len__(self) -> int:
        return len(self.rows)


@dataclass
class TrainedRun:
    config: Config
    result: RunResult
    curves: dict[str, Curve]
    model: Model
    data: DataModule

    @classmethod
    def of(cls, folder: RunFolder, data: DataModule | None = None, config: Config | None = None) -> Self:
        config, result = config or load_config(folder), folder.read_result()
        data = data or stored_datamodule(config, folder)
        if data.rows.digest != result.data_hash:
            cure = "Restore it, name a copy with --data FILE," if "path" in config.dataset.arguments else "Restore it,"
            raise UserError(f"The data has changed since {folder.path} was trained. {cure} or train again.")
        parts = [locate(config.model.import_path, "model._target_"), locate(config.head.import_path, "head._target_")]
        saved = load_model(folder.model, [*parts, data.preprocessor().make])
        return cls(config, result, read_curves(folder), saved.model, data)

    @property
    def schema(self) -> Schema:
        return self.model.blueprint.schema

    @cached_property
    def splits(self) -> list[Split]:
        return self.data.splits(self.config.folds)

    @cached_property
    def metrics(self) -> Metrics:
        return build_metrics(self.config)

    def row_budget(self, limit: int, passes: int = 1) -> int:
        """Return how many rows, up to `limit`, fit in the work budget when each makes `passes` forward passes."""
        per_row = self.result.parameters + WORK_PER_CELL * self.schema.width
        return min(limit, max(MIN_ROWS, WORK_BUDGET // (per_row * passes)))

    def sample(self, predict: Callable[[Tensor], Tensor], rows: np.ndarray, limit: int) -> Sample:
        rows = np.random.default_rng(0).choice(rows, min(limit, len(rows)), replace=False)
        raw = self.data.rows.inputs.index_select(0, torch.from_numpy(rows))
        raw = raw if raw.is_floating_point() else raw.float() if self.schema.image else raw.double()
        targets, weights = self.data.rows.targets[rows], self.data.rows.weights_of(rows)
        return Sample(rows, raw, self.model.head.outcome(in_chunks(predict, raw), targets, weights))

    @cached_property
    def training(self) -> Sample:
        """The first member on rows that it was fitted to."""
        return self.sample(self.model.members[0], self.splits[0].train, self.row_budget(MAX_ROWS))

    @cached_property
    def by_member(self) -> list[tuple[Member, Sample]]:
        """Each member on its own validation rows; the training sample where there are none."""
        each = -(-self.row_budget(MAX_ROWS) // len(self.splits))
        pairs = zip(self.model.members, self.splits, strict=True)
        samples = [(member, self.sample(member, split.val, each)) for member, split in pairs if len(split.val)]
        return samples or [(self.model.members[0], self.training)]

    @cached_property
    def held_out(self) -> Sample:
        """The pooled validation samples. Findings use these, so that following them never tunes on the test rows."""
        samples = [sample for _, sample in self.by_member]
        parts = (torch.cat([getattr(s.outcome, part) for s in samples]) for part in ("values", "decisions", "targets"))
        rows, raw = np.concatenate([s.rows for s in samples]), torch.cat([s.raw for s in samples])
        return Sample(rows, raw, Outcome(*parts, weights=self.data.rows.weights_of(rows)))  # type: ignore[misc]

    @property
    def held_out_name(self) -> str:
        return held_out_name(self.result) if self.result.val else "training"

    @cached_property
    def scored(self) -> Sample:
        """The whole model on the test rows, or the held-out sample where there are none."""
        if not len(self.data.test_rows):
            return self.held_out
        limit = max(2000, 2 * self.row_budget(MAX_TEST_ROWS // 2, len(self.model.members)))
        return self.sample(self.model, self.data.test_rows, limit)

    @property
    def scored_name(self) -> str:
        shown, total = len(self.scored), len(self.data.test_rows)
        name = f"{shown:,} {'test' if total else self.held_out_name} rows"
        return f"{name} drawn from {total:,}" if shown < total else name

    @cached_property
    @torch.no_grad()
    def batch(self) -> Batch:
        """Training rows as the first member's network and loss take them."""
        member, rows = self.model.members[0], slice(self.row_budget(1024, passes=3))
        outcome = self.training.outcome[rows]
        targets = join_weights(member.head.encode(outcome.targets), outcome.weights)
        return Batch(member.preprocessor(self.training.raw[rows]), targets)

    @cached_property
    def loss(self) -> nn.Module:
        member = self.model.members[0]
        return loss_for(
            self.config, Fold(self.data.rows, self.splits[0], self.data.test_rows, member.preprocessor, member.head)
        )


def ideal_values(outcome: Outcome) -> Tensor:
    """Return a perfect model's values: one-hot rows for classes, else the targets themselves."""
    if outcome.values.shape == outcome.targets.shape:
        return outcome.targets
    return torch.zeros_like(outcome.values).scatter_(1, outcome.targets.long(), 1)
