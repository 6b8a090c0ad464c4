"""The columns in which a model answers, in the user's own labels and units."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import torch

from mlplab.errors import UserError
from mlplab.inference.explaining import check_explainable, explain
from mlplab.inference.forward import predict_bounds
from mlplab.inference.questions import PREDICTION_ONLY, Questions, too_old
from mlplab.nn.intervals import Limits
from mlplab.nn.model import Model
from mlplab.nn.regression_losses import USUAL_QUANTILES
from mlplab.tables.categories import key


class Outputs:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.schema = schema = model.blueprint.schema
        self.prediction_columns = self.for_each_target("prediction")
        # One for each class or, with several targets, for each target's second class.
        classes = schema.classes if len(schema.targets) == 1 or not schema.classes else [t.name for t in schema.targets]
        self.probability_columns = [f"probability_{name}" for name in classes]
        levels = list(getattr(model.head, "quantiles", ()))
        if schema.is_forecast and levels == list(USUAL_QUANTILES):  # they serve its intervals, and were not asked for
            levels = []
        self.quantile_columns = [name for level in levels for name in self.for_each_target(f"quantile_{level:g}")]
        pairs = zip(self.prediction_columns, schema.targets, strict=True)
        self.labels: dict[str, Sequence[str]] = {name: own.categories for name, own in pairs if own.categories}

    def for_each_target(self, name: str) -> list[str]:
        targets = self.schema.targets
        return [name] if len(targets) == 1 else [f"{name}_{target.name}" for target in targets]

    def check(self, asked: Questions) -> None:
        """Refuse what this model cannot answer."""
        if asked.interval is not None:
            self.limits(asked.interval)
        if asked.explain:
            check_explainable(self.model)

    def limits(self, level: float) -> Limits:
        if self.schema.classes:
            raise UserError("Intervals are for numbers, and this model predicts classes. Use its probabilities.")
        if self.model.summary is None and not self.schema.is_forecast:
            raise too_old("the held-out errors that an interval rests on")
        if self.model.intervals is None:
            raise UserError("An interval rests on held-out rows, and this model had none. Raise dataset.val_size.")
        return self.model.intervals.limits(level)

    def answers(self, raw: np.ndarray, values: np.ndarray, asked: Questions = PREDICTION_ONLY) -> dict[str, np.ndarray]:
        """Return the output columns, with class codes in place of labels."""
        decisions = self.model.head.decide(torch.from_numpy(values)).numpy()
        columns = dict(zip(self.prediction_columns, decisions.T, strict=True))
        shown = values[:, 1:-1] if self.schema.is_forecast else values
        columns |= zip(self.probability_columns or self.quantile_columns, shown.T, strict=False)
        if asked.interval is not None:
            ends = predict_bounds(self.model, raw, values, self.limits(asked.interval))
            columns |= zip([*self.for_each_target("lower"), *self.for_each_target("upper")], ends.T, strict=True)
        if asked.explain:
            baselines, effects = explain(self.model, raw, values)
            names = zip(self.for_each_target("baseline"), self.for_each_target("effect"), strict=True)
            for at, (baseline, effect) in enumerate(names):
                columns[baseline] = baselines[:, at]
                columns |= zip((f"{effect}_{own.name}" for own in self.schema.inputs), effects[..., at].T, strict=True)
        return columns

    def table(self, raw: np.ndarray, values: np.ndarray, asked: Questions = PREDICTION_ONLY) -> pl.DataFrame:
        columns: dict[str, Any] = self.answers(raw, values, asked)
        for name, labels in self.labels.items():
            columns[name] = pl.Series(labels).gather(columns[name])
        return pl.DataFrame(columns, nan_to_null=True)

    def narrowed(self, table: pl.DataFrame) -> pl.DataFrame:
        """Drop the digits of the probabilities that are noise, since the network computes in float32."""
        return table.cast({name: pl.Float32 for name in self.probability_columns if name in table.columns})


def typed(cells: pl.Series, labels: Sequence[str]) -> pl.Series:
    """Cast labels to the type that pandas and Polars infer from the training file, so both compare equal."""
    if len(set(map(key, labels))) < len(labels):  # as numbers, 401.1 and 401.10 would be one
        return cells
    if labels and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels):
        return cells.cast(pl.Int64)
    if labels and all(re.fullmatch(r"-?(0|[1-9][0-9]{0,8})(\.[0-9]{1,6})?", label) for label in labels):
        return cells.cast(pl.Float64)
    return cells.str.to_lowercase() == "true" if sorted(map(str.lower, labels)) == ["false", "true"] else cells
