"""Prediction from raw rows, in the user's own labels and units."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from mlplab.errors import UserError
from mlplab.extras import import_extra
from mlplab.inference.forward import predict_values
from mlplab.inference.frames import is_pandas, to_frame
from mlplab.inference.picture_paths import is_picture, is_picture_or_folder
from mlplab.runs.result import Scores, defined
from mlplab.runs.saved_model import SavedModel, load_model
from mlplab.tables.categories import key
from mlplab.tables.cells import bad_cell
from mlplab.tables.encoding import encode_inputs, encode_targets
from mlplab.tables.names import listed
from mlplab.tables.notation import Notation
from mlplab.tables.options import ReadOptions
from mlplab.tables.parquet import PARQUET
from mlplab.tables.reading import AUTOMATIC, read_rows

log = logging.getLogger(__name__)

VALUES_PER_BATCH = 2**22  # bounds the memory of a batch, however many classes or lags a narrow file turns into
MAX_STEPS = 100_000


@dataclass(frozen=True)
class PredictionBatch:
    rows: pl.DataFrame  # the user's input
    raw: np.ndarray  # encoded inputs
    values: np.ndarray  # probabilities, or numbers in the target's units
    unknown: dict[str, int]  # by column, the count of cells whose category was unseen or rare in training
    outside: dict[str, int]  # and of those that are infinite, or lie well outside the training range
    targets: np.ndarray | None


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    rows: int  # scored
    left_out: int  # rows with a blank target or, in a series, too short a history


class Predictor:
    """A trained model. Its methods take a DataFrame, an array, dicts, or the path of a table or of pictures.

    Their keyword arguments are those of `ReadOptions`.
    """

    def __init__(self, saved: SavedModel) -> None:
        self.model = saved.model
        self.schema = saved.model.blueprint.schema
        self._saved = saved

    def __repr__(self) -> str:
        targets = listed(target.name for target in self.schema.targets)
        return f"<Predictor of {targets} from {listed(self.columns)}>"

    @property
    def columns(self) -> list[str]:
        """The input names, in the order that an array must have them."""
        return [column.name for column in self.schema.inputs]

    @cached_property
    def prediction_columns(self) -> list[str]:
        targets = self.schema.targets
        return ["prediction"] if len(targets) == 1 else [f"prediction_{target.name}" for target in targets]

    @cached_property
    def probability_columns(self) -> list[str]:
        """The name for each class or, with several targets, for each target's second class."""
        targets, classes = self.schema.targets, self.schema.classes
        names = classes if len(targets) == 1 or not classes else [target.name for target in targets]
        return [f"probability_{name}" for name in names]

    def predict(self, rows: Any, **reading: Any) -> Any:
        """Predict each row, with class probabilities. Return pandas (same index) for pandas, otherwise Polars."""
        batches = list(self.batches(rows, ReadOptions(**reading)))
        table = self.table(np.concatenate([batch.values for batch in batches]))
        table = pl.DataFrame([self._typed(cells) for cells in table])
        if self.takes_as_pictures(rows):
            table.insert_column(0, pl.concat(batch.rows["file"] for batch in batches))
        if not is_pandas(rows):
            return table
        import pandas as pd

        index = rows.index if len(rows) == len(table) else None
        return pd.DataFrame({cells.name: cells.to_numpy() for cells in table}, index=index)

    def evaluate(self, rows: Any, **reading: Any) -> Evaluation:
        """Compute the run's metrics on the rows that have a target."""
        values, targets, total = [], [], 0
        for batch in self.batches(rows, ReadOptions(**reading), labelled=True):
            assert batch.targets is not None
            unusable = np.isnan(batch.targets).any(1) | (self.schema.series is not None and np.isnan(batch.raw[:, -1]))
            values.append(torch.from_numpy(batch.values[~unusable]))
            targets.append(torch.from_numpy(batch.targets[~unusable]))
            total += len(unusable)
        if not (scored := sum(map(len, values))):
            history = f" and {len(self.columns)} values before it" if self.schema.series else ""
            raise UserError(f"No row has a target{history} to score. For rows without one, use predict.")
        outcome, scores = self.model.head.outcome(torch.cat(values), torch.cat(targets)), {}
        for name, registered in self._saved.metrics.items():
            try:
                metric = self._saved.find(registered)
            except UserError:
                log.warning(f"The metric {name} is left out: name the file that defines it with --code FILE.py.")
            else:
                scores[name] = float(metric(outcome))
        return Evaluation(defined(scores), scored, total - scored)

    def forecast(self, rows: Any, steps: int = 1, **reading: Any) -> pl.DataFrame:
        """Forecast the next values of a series recursively: each step's forecast is an input to the next."""
        if not self.schema.series:
            raise UserError("Only a model trained with dataset=series can look ahead. This one predicts row by row.")
        if not 1 <= steps <= MAX_STEPS:
            raise UserError(f"A forecast can look 1 to {MAX_STEPS:,} steps ahead, not {steps}.")
        window, forecasts = np.full(len(self.columns), np.nan), []
        for batch in self.batches(rows, ReadOptions(**reading), labelled=True):
            assert batch.targets is not None
            for last in np.flatnonzero(~np.isnan(batch.targets[:, 0]))[-1:]:
                window = np.append(batch.targets[last], batch.raw[last, :-1])
        if np.isnan(window).any():
            raise UserError(f"A forecast needs the last {len(window)} values of {self.schema.targets[0].name}.")
        for _ in range(steps):
            forecasts.append(self.values(window[None]).item())
            window = np.append(forecasts[-1], window[:-1])
        return pl.DataFrame({"step": range(1, steps + 1), "prediction": forecasts})

    def export(self, path: str | os.PathLike[str]) -> float:
        """Write one ONNX file if it agrees with this predictor, and return the largest difference."""
        for package in ("onnx", "onnxruntime", "onnxscript"):
            import_extra(package, "export")
        from mlplab.inference.export import export

        return export(self.model, self.schema, Path(path).expanduser())

    def batches(self, rows: Any, options: ReadOptions = AUTOMATIC, labelled: bool = False) -> Iterator[PredictionBatch]:
        """Yield predictions in order and in bounded memory: at least one batch, which may be empty."""
        notation, unknown, outside = Notation(options), Counter[str](), Counter[str]()
        size = max(VALUES_PER_BATCH // max(self.schema.width, self.model.head.outputs), 1)
        for frame in self._frames(rows, options, labelled):
            for start in range(0, frame.height or 1, size):
                chunk, rows_before = frame.slice(start, size), notation.rows_before
                targets = encode_targets(self.schema, chunk, notation) if labelled else None
                encoded = encode_inputs(self.schema, chunk, notation)
                unknown.update(encoded.unknown)
                outside.update(encoded.outside)
                values = self.values(encoded.values)
                self.check_finite(encoded.values, values, rows_before)
                yield PredictionBatch(chunk, encoded.values, values, encoded.unknown, encoded.outside, targets)
        if unknown:
            log.warning(f"Categories that were unseen or rare in training count as unknown: {_by_column(unknown)}.")
        if outside:
            log.warning(
                f"Cells that are infinite or well outside the training range make their predictions unreliable: "
                f"{_by_column(outside)}."
            )

    def takes_as_pictures(self, rows: Any) -> bool:
        """Check for the path of pictures, given to an image model. Any other folder is a Parquet table."""
        return bool(self.schema.image) and is_picture_or_folder(rows) and Path(rows).suffix.lower() not in PARQUET

    def values(self, raw: np.ndarray) -> np.ndarray:
        return predict_values(self.model, self.schema, raw)

    def check_finite(self, raw: np.ndarray, values: np.ndarray, rows_before: int = 0) -> None:
        """Raise for a non-finite output, since a label chosen from NaN would look like any other."""
        if np.isfinite(values).all():
            return
        broken = ~np.isfinite(values).all(1) & (self.schema.series is None or ~np.isnan(raw[:, 0]))
        if broken.any():
            at = np.nan_to_num(np.abs(raw[broken.argmax(), : len(self.columns)])).argmax()
            problem = "is too large for this model. Correct it, or leave the cell empty."
            raise bad_cell(pl.Series(self.columns[at], raw[:, at]), pl.Series(broken), rows_before, problem)

    def answers(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Return the output columns, with class codes in place of labels."""
        decisions = self.model.head.decide(torch.from_numpy(values)).numpy()
        columns = dict(zip(self.prediction_columns, decisions.T, strict=True))
        return columns | dict(zip(self.probability_columns, values.T, strict=bool(self.schema.classes)))

    def table(self, values: np.ndarray) -> pl.DataFrame:
        columns: dict[str, Any] = self.answers(values)
        for name, labels in self.labels.items():
            columns[name] = pl.Series(labels).gather(columns[name])
        return pl.DataFrame(columns, nan_to_null=True)

    @cached_property
    def labels(self) -> dict[str, Sequence[str]]:
        pairs = zip(self.prediction_columns, self.schema.targets, strict=True)
        return {name: target.categories for name, target in pairs if target.categories}

    def _typed(self, cells: pl.Series) -> pl.Series:
        """Cast labels to the type that pandas and Polars infer from the training file, so both compare equal."""
        labels = self.labels.get(cells.name, ())
        if len(set(map(key, labels))) < len(labels):  # as numbers, 401.1 and 401.10 would be one
            return cells
        if labels and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels):
            return cells.cast(pl.Int64)
        if labels and all(re.fullmatch(r"-?(0|[1-9][0-9]{0,8})(\.[0-9]{1,6})?", label) for label in labels):
            return cells.cast(pl.Float64)
        return cells.str.to_lowercase() == "true" if sorted(map(str.lower, labels)) == ["false", "true"] else cells

    def _frames(self, rows: Any, options: ReadOptions, labelled: bool) -> Iterator[pl.DataFrame]:
        if not isinstance(rows, str | os.PathLike):
            return iter([to_frame(rows, self.schema)])
        path = Path(rows).expanduser()
        if self.takes_as_pictures(path):
            from mlplab.inference.pictures import read_pictures

            return read_pictures(path, self.schema, labelled)
        if is_picture(path):
            raise UserError(f"{path} is a picture, but this model takes a table with {listed(self.columns)}.")
        return read_rows(path, self.schema, options)


def _by_column(counts: Counter[str]) -> str:
    return listed(f"{name} ({count:,})" for name, count in counts.items())


def load(run: str | os.PathLike[str], *parts: Callable[..., Any]) -> Predictor:
    """Load a run folder or its `model/`. `parts` are your own classes and metrics that have no entry point."""
    return Predictor(load_model(Path(run).expanduser(), parts))
