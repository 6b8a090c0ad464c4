"""The base of every dataset: raw rows, their splits, and the loaders."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.trainer.states import TrainerStatus
from lightning.pytorch.utilities.seed import isolate_rng

from mlplab.config.schema import Config
from mlplab.data.folds import Fold, PreparedData
from mlplab.data.loaders import EvalLoader, TrainLoader
from mlplab.data.rows import Rows
from mlplab.data.seeding import seed_globally
from mlplab.data.splits import Split, deal_folds, hold_out
from mlplab.errors import UserError
from mlplab.nn.forecast_head import ForecastHead
from mlplab.nn.heads import Outcome, default_head
from mlplab.nn.model import Part
from mlplab.nn.scaling import Scaler
from mlplab.tables.schema import Schema

__all__ = ["DataModule", "Rows"]


class DataModule(LightningDataModule):
    """A dataset is a subclass that implements `load`. Sizes under 1 are shares of the rows, others are counts."""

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
        if "auto" in (val_size, test_size):
            raise UserError("Only dataset=series takes auto for its test_size and val_size. Give a share or a count.")
        self.batch_size = batch_size
        self.scaling = scaling
        self.val_size = val_size
        self.test_size = test_size
        self.split_seed = split_seed
        self.positive = positive
        self.prepared: PreparedData | None = None
        self.fitted_folds: Sequence[Fold] | None = None  # if set, further modules share these and their preprocessing
        self.earlier_schema: Schema | None = None  # if set, a file is read with these columns and categories
        self.overlap: str | None = None  # a warning of held-out rows that an earlier run has trained on

    def load(self) -> Rows:
        raise NotImplementedError

    @cached_property
    def rows(self) -> Rows:
        self.prepare_data()  # the schema is wanted before any Trainer calls it
        with isolate_rng(include_cuda=False):
            seed_globally(0)  # every job of a sweep, and the report, must see the same generated rows
            rows = self.load()
        if not isinstance(rows, Rows):
            raise UserError(f"{type(self).__name__}.load must return Rows.of(schema, inputs, targets).")
        return rows if self.positive is None else rows.with_positive(str(self.positive))

    @cached_property
    def schema(self) -> Schema:
        return self.rows.schema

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
        """Divide the rows outside the test set, once for each fold."""
        rows = np.delete(np.arange(len(self.rows.inputs)), self.test_rows)
        if folds > 1:
            return deal_folds(rows, self.strata, folds, self.split_seed)
        return [hold_out(rows, self.strata, self.val_size, self.split_seed, "dataset.val_size")]

    def preprocessor(self) -> Part:
        return Part(Scaler, {"method": self.scaling})

    def fit_folds(self, folds: int, head: Part) -> list[Fold]:
        if self.fitted_folds:
            return list(self.fitted_folds)
        return [Fold.fit(self.rows, split, self.test_rows, self.preprocessor(), head) for split in self.splits(folds)]

    def description(self) -> str:
        """Describe what the user should know about the rows before training."""
        return ""

    def references(self, test: Outcome) -> dict[str, Outcome]:
        """Return further outcomes to score beside the test rows, such as a baseline's."""
        return {}

    def implied_overrides(self, config: Config) -> list[str]:
        """Return the overrides that follow from the rows, such as the task. The user's own win over them."""
        return []

    def prepare_data(self) -> None:
        """Download what `load` reads. Most datasets have nothing to fetch."""

    def setup(self, stage: str | None = None) -> None:
        """Load the rows and set the test rows aside."""
        _ = self.test_rows

    def teardown(self, stage: str | None = None) -> None:
        self.prepared = None  # it may hold the device's memory

    def on_exception(self, exception: BaseException) -> None:
        self.prepared = None

    def train_dataloader(self) -> TrainLoader:
        return TrainLoader(self.prepared_data(), self.batch_size, self._running_trainer())

    def val_dataloader(self) -> EvalLoader:
        prepared = self.prepared_data()
        return EvalLoader(prepared, [fold.val for fold in prepared.folds], self._running_trainer())

    def test_dataloader(self) -> EvalLoader:
        prepared = self.prepared_data()
        return EvalLoader(prepared, [fold.test for fold in prepared.folds], self._running_trainer())

    def predict_dataloader(self) -> EvalLoader:
        return self.test_dataloader()

    def prepared_data(self) -> PreparedData:
        """Return what the loaders serve. The preprocessing is fitted here, unless an MLPModule has brought its own."""
        if self.prepared is None:
            folds = self.fit_folds(1, Part(ForecastHead if self.schema.is_forecast else default_head(self.schema)))
            self.prepared = PreparedData(self.preprocessor(), folds, seeds=[self.split_seed])
        return self.prepared

    def _running_trainer(self) -> Trainer | None:
        return self.trainer if self.trainer and self.trainer.state.status == TrainerStatus.RUNNING else None
