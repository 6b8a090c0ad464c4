"""Prediction from raw rows, in the user's own labels and units."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from mlplab.errors import UserError
from mlplab.extras import import_extra
from mlplab.inference.drift import Drift, DriftCounter
from mlplab.inference.forward import predict_values
from mlplab.inference.frames import like_rows, to_frame
from mlplab.inference.outputs import Outputs, typed
from mlplab.inference.picture_paths import is_picture, is_picture_or_folder
from mlplab.inference.questions import Questions, too_old
from mlplab.nn.heads import Outcome
from mlplab.nn.metrics import score, scores_by_target
from mlplab.runs.result import Scores, defined
from mlplab.runs.saved_model import SavedModel, load_model
from mlplab.tables.cells import bad_cell
from mlplab.tables.encoding import encode_inputs
from mlplab.tables.names import listed, match_names
from mlplab.tables.notation import Notation
from mlplab.tables.options import ReadOptions
from mlplab.tables.parquet import PARQUET
from mlplab.tables.reading import AUTOMATIC, read_rows
from mlplab.tables.weights import weighted_targets

log = logging.getLogger(__name__)

VALUES_PER_BATCH = 2**22  # bounds the memory of a batch, however many classes or lags a narrow file turns into
NO_FORECASTER = "Only a model trained with dataset=series can look ahead. This one predicts row by row."


@dataclass(frozen=True)
class PredictionBatch:
    rows: pl.DataFrame  # the user's input
    raw: np.ndarray  # encoded inputs
    values: np.ndarray  # probabilities, or numbers in the target's units
    unknown: dict[str, int]  # by column, the count of cells whose category was unseen or rare in training
    outside: dict[str, int]  # and of those that are infinite, or lie well outside the training range
    targets: np.ndarray | None
    weights: np.ndarray | None


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    rows: int  # scored
    left_out: int  # rows with a blank target, no weight or, in a series, too short a history
    by_target: dict[str, Scores]  # if there are several
    drift: Drift | None  # None for a model that was saved without summaries


class Predictor:
    """A trained model. Its methods take a DataFrame, an array, dicts, or the path of a table or of pictures.

    Their keyword arguments are those of `ReadOptions`.
    """

    def __init__(self, saved: SavedModel) -> None:
        self.model = saved.model
        self.schema = saved.model.blueprint.schema
        self.outputs = Outputs(saved.model)
        self._saved = saved

    def __repr__(self) -> str:
        targets = listed(target.name for target in self.schema.targets)
        return f"<Predictor of {targets} from {listed(self.columns)}>"

    @property
    def columns(self) -> list[str]:
        """The input names, in the order that an array must have them."""
        return [column.name for column in self.schema.inputs]

    @property
    def batch_rows(self) -> int:
        return max(VALUES_PER_BATCH // max(self.schema.width, self.model.head.outputs), 1)

    def predict(self, rows: Any, *, interval: float | None = None, explain: bool = False, **reading: Any) -> Any:
        """Predict each row, with class probabilities. Return pandas (same index) for pandas, otherwise Polars.

        `interval=0.9` adds `lower` and `upper`, and `explain` a `baseline` and each column's effect.
        """
        self.outputs.check(asked := Questions(interval, explain))
        batches = list(self.batches(rows, ReadOptions(**reading)))
        table = pl.concat(self.outputs.table(batch.raw, batch.values, asked) for batch in batches)
        table = pl.DataFrame([typed(cells, self.outputs.labels.get(cells.name, ())) for cells in table])
        if self.takes_as_pictures(rows):
            table.insert_column(0, pl.concat(batch.rows["file"] for batch in batches))
        return like_rows(table, rows)

    def evaluate(self, rows: Any, **reading: Any) -> Evaluation:
        """Compute the run's metrics on the rows that have a target, and compare all the rows with training's."""
        parts, total = [], 0
        counter = DriftCounter(self.model.summary) if self.model.summary else None
        for batch in self.batches(rows, ReadOptions(**reading), labelled=True):
            assert batch.targets is not None
            weights = np.ones(len(batch.raw)) if batch.weights is None else batch.weights
            usable = ~np.isnan(batch.targets).any(1) & (weights > 0)
            parts.append([own[usable] for own in (batch.values, batch.targets, weights)])
            total += len(usable)
            if counter:
                counter.add(batch.raw)
        values, targets, shares = (torch.from_numpy(np.concatenate(own)) for own in zip(*parts, strict=True))
        if not len(values):
            weight = " and a weight above 0" if self.schema.is_weighted else ""
            raise UserError(f"No row has a target{weight} to score. For rows without one, use predict.")
        scores, by_target = self.scores(
            self.model.head.outcome(values, targets, shares if self.schema.is_weighted else None)
        )
        return Evaluation(scores, len(values), total - len(values), by_target, counter.drift() if counter else None)

    def scores(self, outcome: Outcome) -> tuple[Scores, dict[str, Scores]]:
        """Compute the run's metrics, together and for each of several targets."""
        metrics = {}
        for name, registered in self._saved.metrics.items():
            try:
                metrics[name] = self._saved.find(registered)
            except UserError:
                log.warning(f"The metric {name} is left out: name the file that defines it with --code FILE.py.")
        by_target = scores_by_target(metrics, outcome, self.schema)
        return defined(score(metrics, outcome)), {name: defined(own) for name, own in by_target.items()}

    def drift(self, rows: Any, **reading: Any) -> Drift:
        """Name the columns whose distribution has moved since training. The rows need no target."""
        options = ReadOptions(**reading)
        notation, chunks = Notation(options), self._chunks(rows, options, labelled=False)
        return self.drift_of(encode_inputs(self.schema, chunk, notation).values for chunk in chunks)

    def drift_of(self, encoded: Iterable[np.ndarray]) -> Drift:
        if self.model.summary is None:
            raise too_old("the summaries of its columns that new rows are compared with")
        counter = DriftCounter(self.model.summary)
        for raw in encoded:
            counter.add(raw)
        if not counter.rows:
            raise UserError("There are no rows to compare with those of training. Give at least a few dozen.")
        return counter.drift()

    def forecast(
        self, rows: Any, steps: int | None = None, *, interval: float | None = None, **reading: Any
    ) -> pl.DataFrame:
        raise UserError(NO_FORECASTER)

    def export(self, path: str | os.PathLike[str], interval: float | None = None) -> float:
        """Write one ONNX file if it agrees with this predictor, and return the largest difference."""
        self.outputs.check(Questions(interval))
        for package in ("onnx", "onnxruntime", "onnxscript"):
            import_extra(package, "export")
        from mlplab.inference.export import export

        return export(self.model, self.schema, Path(path).expanduser(), interval)

    def batches(self, rows: Any, options: ReadOptions = AUTOMATIC, labelled: bool = False) -> Iterator[PredictionBatch]:
        """Yield predictions in order and in bounded memory: at least one batch, which may be empty."""
        notation, unknown, outside = Notation(options), Counter[str](), Counter[str]()
        for chunk in self._chunks(rows, options, labelled):
            rows_before = notation.rows_before
            targets, weights = self._labels(chunk, notation) if labelled else (None, None)
            encoded = encode_inputs(self.schema, chunk, notation)
            unknown.update(encoded.unknown)
            outside.update(encoded.outside)
            values = self.values(encoded.values)
            self.check_finite(encoded.values, values, rows_before)
            yield PredictionBatch(chunk, encoded.values, values, encoded.unknown, encoded.outside, targets, weights)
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

    def _labels(self, chunk: pl.DataFrame, notation: Notation) -> tuple[np.ndarray, np.ndarray | None]:
        schema = self.schema
        if schema.weight and not match_names([schema.weight.name], chunk.columns):
            if not notation.rows_before:
                log.warning(f"The rows have no column {schema.weight.name}, so it does not weigh these scores.")
            schema = replace(schema, weight=None)
        return weighted_targets(schema, chunk, notation)

    def _chunks(self, rows: Any, options: ReadOptions, labelled: bool) -> Iterator[pl.DataFrame]:
        for frame in self._frames(rows, options, labelled):
            yield from (frame.slice(start, self.batch_rows) for start in range(0, frame.height or 1, self.batch_rows))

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
    saved = load_model(Path(run).expanduser(), parts)
    if saved.model.blueprint.schema.series is None:
        return Predictor(saved)
    from mlplab.inference.series import SeriesPredictor

    return SeriesPredictor(saved)
