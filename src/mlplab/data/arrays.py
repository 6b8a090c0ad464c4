"""A dataset's input and target arrays, checked against its schema."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mlplab.errors import UserError, first_line
from mlplab.tables.schema import Column, Schema


def as_inputs(inputs: ArrayLike, schema: Schema) -> np.ndarray:
    name, count = Counter(column.name for column in (*schema.inputs, *schema.targets)).most_common(1)[0]
    if count > 1:
        raise UserError(f"The schema has {count} columns called {name}. Give each its own name.")
    raw = _matrix(inputs, schema.inputs, "inputs")
    if raw.dtype not in (np.uint8, np.float32):  # these keep their dtype, to save memory
        raw = _numbers(raw, "The inputs")
    if raw.dtype != np.uint8 and (infinite := np.isinf(raw).any(0)).any():
        raise UserError(f"The input {schema.inputs[infinite.argmax()].name} is infinite in some rows. Make those NaN.")
    return np.require(raw, requirements=["C", "W"])


def as_targets(targets: ArrayLike, schema: Schema) -> np.ndarray:
    columns = _matrix(targets, schema.targets, "targets").T
    return np.stack([_target(values, column) for values, column in zip(columns, schema.targets, strict=True)], 1)


def as_weights(weights: ArrayLike, rows: int) -> np.ndarray:
    values = _numbers(np.array(weights), "The weights")
    if values.shape != (rows,):
        raise UserError(f"The weights have the shape {values.shape}. Give one for each of the {rows:,} rows.")
    if not (valid := np.isfinite(values) & (values >= 0)).all():
        raise UserError(f"The weight of row {valid.argmin()} is {values[valid.argmin()]}. Give a number from 0.")
    if not values.any():
        raise UserError("Every weight is zero, so no row counts. Give some a weight above 0.")
    return values


def _matrix(values: ArrayLike, columns: Sequence[Column], role: str) -> np.ndarray:
    array = np.atleast_1d(np.asarray(values))
    width = int(np.prod(array.shape[1:]))
    if width != len(columns):
        raise UserError(
            f"The {role} have the shape {array.shape}, but the schema names {len(columns)}. "
            "Give one row for each example, and one column for each name."
        )
    return array.reshape(len(array), width)


def _numbers(values: np.ndarray, what: str) -> np.ndarray:
    try:
        return values.astype(np.float64, copy=False)
    except (ValueError, TypeError) as error:
        raise UserError(f"{what} must be numbers ({first_line(error)}). For text, use dataset=table.") from error


def _target(values: np.ndarray, column: Column) -> np.ndarray:
    codes = {label: code for code, label in enumerate(column.categories)}
    if codes and len(values) and isinstance(values[0], str):
        numbers = np.array([codes.get(label, np.nan) for label in values], dtype=np.float64)
    else:
        numbers = _numbers(values, f"The values of {column.name}")
    valid = np.isin(numbers, range(len(codes))) if codes else np.isfinite(numbers)
    if not valid.all():
        wanted = f"its classes' names, or codes from 0 to {len(codes) - 1}" if codes else "finite numbers"
        row = valid.argmin()
        raise UserError(f"The target {column.name} is {values[row]} in row {row}. It must hold {wanted}.")
    return numbers
