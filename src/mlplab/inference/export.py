"""ONNX export, checked in onnxruntime against the torch model."""

from pathlib import Path
from typing import cast

import numpy as np
import onnxruntime
import polars as pl
import torch

from mlplab.errors import UserError, first_line
from mlplab.inference import onnx_graph
from mlplab.inference.forward import predict_bounds, predict_values
from mlplab.nn.forecasting import WindowScaler
from mlplab.nn.heads import Head, RegressionHead
from mlplab.nn.intervals import Intervals
from mlplab.nn.model import Model
from mlplab.nn.scaling import Scaler
from mlplab.nn.table_features import Numbers
from mlplab.runs import atomic
from mlplab.tables.dates import from_days
from mlplab.tables.encoding import encode_inputs
from mlplab.tables.schema import Schema, Series

TOLERANCE = 1e-4
CHECK_ROWS = 500
TEXT_PARTS = (*"aeinost  ,!1", "the ", "Not ", "\u00c9", "\u597d", "\u7684", "\n")
MAX_BYTES = 2 * 10**9  # ONNX's limit for one file


def export(model: Model, schema: Schema, path: Path, interval: float | None = None) -> float:
    if sum(tensor.nbytes for tensor in model.state_dict().values()) > MAX_BYTES:
        raise UserError("The weights are past the 2 GB that one ONNX file can hold. Train with fewer folds or units.")
    content = onnx_graph.build(model, interval).SerializeToString()
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4  # its errors are raised as well as logged
    rows = _synthetic_rows(model, schema)
    try:
        session = onnxruntime.InferenceSession(content, settings, ["CPUExecutionProvider"])
        results = [(part, session.run(None, _feed(schema, part))) for part in (rows, rows[:1])]
    except Exception as error:  # its errors share no base class
        raise UserError(f"onnxruntime cannot run this network ({first_line(error)}). Nothing was written.") from error
    difference = float(np.max([_difference(model, part, outputs, interval) for part, outputs in results]))
    if not difference <= TOLERANCE:
        raise UserError(
            f"In onnxruntime the model differs from mlplab's by {difference:.1e}, so nothing was written. "
            "Check the network for randomness, and for Python that depends on the rows."
        )
    atomic.write_bytes(path, content)
    return difference


def _synthetic_rows(model: Model, schema: Schema) -> pl.DataFrame:
    """Generate rows with typical numbers, blanks and unseen categories, since a saved model holds no data."""
    random = np.random.default_rng(0)
    shape = (CHECK_ROWS, len(schema.inputs))
    if schema.image:
        pixels = random.integers(schema.image.brightest + 1, size=shape) * (random.random(shape) < 0.2)
        return pl.from_numpy(pixels, [column.name for column in schema.inputs], orient="row")
    centre, spread = _input_statistics(model, schema)
    numbers = np.where(random.random(shape) < 0.1, np.nan, centre + spread * random.standard_normal(shape))
    columns = {}
    for column, values in zip(schema.inputs, numbers.T, strict=True):
        if column.kind == "text":
            columns[column.name] = pl.Series(
                ["".join(random.choice(TEXT_PARTS, size)) for size in random.integers(30, size=CHECK_ROWS)]
            )
        elif onnx_graph.is_text(column):
            known = random.choice([*column.categories, *column.words, "never seen"], CHECK_ROWS)
            respelled = random.choice(onnx_graph.spellings(column), CHECK_ROWS)
            columns[column.name] = pl.Series(np.where(random.random(CHECK_ROWS) < 0.5, known, respelled))
        elif column.kind == "date":
            columns[column.name] = from_days(pl.Series(values))
        elif column.usual_percent:  # a small one without its sign would be refused as a possible fraction
            columns[column.name] = pl.Series(values, nan_to_null=True).cast(pl.String) + "%"
        else:
            columns[column.name] = pl.Series(values)
    return pl.DataFrame(columns)


def _input_statistics(model: Model, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    """Return each input's centre and spread. Far from them, float32 rounding alone would exceed the tolerance."""
    centre, spread = np.zeros(len(schema.inputs)), np.ones(len(schema.inputs))
    if schema.series and schema.is_forecast:
        centre[: schema.series.window], spread[: schema.series.window] = (
            np.array([[1], [0.2]]) * schema.series.usual_size
        )
    for part in model.members[0].preprocessor.modules():
        if isinstance(part, Scaler):
            centre[:], spread[:] = part.mean.numpy(), part.spread.numpy()
        elif isinstance(part, WindowScaler):
            centre[:], spread[:] = part.offset[0].item(), part.spread[1].item()
        elif isinstance(part, Numbers):
            at, scale = part.positions.numpy(), part.scale.numpy()[: len(part.positions)]
            centre[at], spread[at] = part.median.numpy()[: len(at)], 1 / np.where(scale > 0, scale, 1)
    return centre, spread


def _feed(schema: Schema, rows: pl.DataFrame) -> dict[str, np.ndarray]:
    raw = encode_inputs(schema, rows).values
    if schema.image:
        return {onnx_graph.IMAGE: raw.reshape(-1, schema.image.height, schema.image.width).astype(np.float32)}
    return {
        column.name: rows.get_column(column.name).to_numpy() if onnx_graph.is_text(column) else values
        for column, values in zip(schema.inputs, raw.T, strict=False)
    }


def _difference(model: Model, rows: pl.DataFrame, outputs: list[np.ndarray], interval: float | None) -> float:
    """Return the largest difference: absolute for probabilities, else relative to the target's spread or size."""
    schema, head = model.blueprint.schema, model.head
    raw = encode_inputs(schema, rows).values
    values = predict_values(model, schema, raw)
    if schema.is_forecast:
        return _forecast_difference(model, raw, values, outputs, interval)
    exported = outputs[1 if onnx_graph.values_name(model) else 0].reshape(values.shape)
    if not schema.classes:
        pairs: list[tuple[np.ndarray, np.ndarray, np.ndarray | int]] = [(exported, values, 0)]
        if interval and isinstance(model.intervals, Intervals):
            ends = np.split(predict_bounds(model, raw, values, model.intervals.limits(interval)), 2, 1)
            step = model.intervals.is_whole.numpy()  # rounding can tip an end to the next whole number
            pairs += [(theirs.reshape(own.shape), own, step) for theirs, own in zip(outputs[-2:], ends, strict=True)]
        return max(_relative_gap(head, *pair) for pair in pairs)
    # Labels are checked against the file's own probabilities, since rounding can tip a row at the threshold.
    codes = head.decide(torch.from_numpy(exported)).numpy()
    labels = np.stack([np.take(target.categories, codes[:, at]) for at, target in enumerate(schema.targets)], 1)
    return np.abs(exported - values).max() if (labels == outputs[0].reshape(labels.shape)).all() else 1.0


def _forecast_difference(
    model: Model, raw: np.ndarray, values: np.ndarray, outputs: list[np.ndarray], interval: float | None
) -> float:
    """Return the largest difference, relative to the range of each row's quantiles and lags."""
    own = model.head.decide(torch.from_numpy(values)).numpy()
    if interval and model.intervals:
        own = np.hstack([own, predict_bounds(model, raw, values, model.intervals.limits(interval))])
    exported = np.column_stack(outputs)
    known = np.hstack([values, raw[:, : cast(Series, model.blueprint.schema.series).window]])
    gaps = np.abs(exported - own) / (np.fmax.reduce(known, 1) - np.fmin.reduce(known, 1) + 1e-300)[:, None]
    return _largest(gaps, exported, own)


def _relative_gap(head: Head, exported: np.ndarray, own: np.ndarray, allowed: np.ndarray | int) -> float:
    centre, spread = (head.offset.numpy(), head.spread.numpy()) if isinstance(head, RegressionHead) else (0, 1)
    centre, spread = (np.resize(part, own.shape[1]) for part in (centre, spread))
    gaps = (np.abs(exported - own) - allowed).clip(0) / np.maximum(spread, np.abs(own - centre))
    return _largest(gaps, exported, own)


def _largest(gaps: np.ndarray, exported: np.ndarray, own: np.ndarray) -> float:
    """Return the largest gap. Two blanks agree, and a blank beside a number does not."""
    return np.nan_to_num(np.where(np.isnan(own) & np.isnan(exported), 0, gaps), nan=1).max()
