"""The server's JSON requests and responses, and their OpenAPI schemas."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import pydantic_core

from mlplab.errors import UserError
from mlplab.inference.frames import to_frame
from mlplab.inference.predictor import VALUES_PER_BATCH, Predictor
from mlplab.inference.questions import Questions
from mlplab.inference.shapley import passes_per_row
from mlplab.tables import limits
from mlplab.tables.cells import BadCell
from mlplab.tables.encoding import Encoded, count_outside, encode_inputs
from mlplab.tables.limits import TooLarge
from mlplab.tables.schema import Column

MAX_ROWS = 10_000
MAX_PASSES = 10**6  # through the model, for the explanations of one request
MAX_ERRORS = 20
FINITE = 1e300
Json = dict[str, Any]


class RequestError(Exception):
    """A rejected request, with errors in the format of FastAPI's validation errors."""

    def __init__(self, errors: Sequence[Json], status: int = 422) -> None:
        self.errors = errors
        self.status = status


def detail(message: str, kind: str, *location: str | int) -> Json:
    return {"loc": ["body", *location], "msg": message, "type": kind}


def request_error(error: UserError, *location: str) -> RequestError:
    cell = (error.row, error.column) if isinstance(error, BadCell) else ()
    if isinstance(error, TooLarge):
        return RequestError([detail(str(error), "too_long", *location)], 413)
    return RequestError([detail(str(error), "value_error", *location, *cell)])


def row_limit(predictor: Predictor, limit: int) -> int:
    """Lower `limit` for a model with very many inputs or outputs."""
    return min(limit, 2 * VALUES_PER_BATCH // max(len(predictor.schema.inputs), predictor.model.head.outputs))


def explained_row_limit(predictor: Predictor) -> int:
    """Return the most rows that one request may have explained."""
    return max(MAX_PASSES // passes_per_row(len(predictor.columns)), 1)


def check_explained_rows(predictor: Predictor, asked: Questions, rows: int) -> None:
    if asked.explain and rows > (limit := explained_row_limit(predictor)):
        message = f"The server explains at most {limit:,} rows at once. Send fewer, or use mlplab predict --explain."
        raise RequestError([detail(message, "too_long")], 413)


class JsonRows:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.schema = schema = predictor.schema
        self.max_rows = row_limit(predictor, MAX_ROWS)
        self._codes = [(column.name, _plain_codes(column)) for column in schema.inputs]
        self._names = dict.fromkeys(predictor.columns)
        self._low, self._high = np.array([column.bounds or (-FINITE, FINITE) for column in schema.inputs]).T

    def read(self, body: bytes) -> Encoded:
        rows = self._parse(body)
        if (raw := self._encode_plain(rows)) is not None:
            # Most requests lie within the bounds, which is quicker to see than to count.
            is_beyond = ((raw < self._low) | (raw > self._high)).any()
            return Encoded(raw, {}, count_outside(self.schema.inputs, raw) if is_beyond else {})
        self._check(rows, self._names)
        try:
            columns = [{name: row[name] for name in self._names} for row in rows]
            return encode_inputs(self.schema, to_frame(columns, self.schema))
        except UserError as error:
            raise request_error(error, "rows") from error

    def frame(self, body: bytes) -> pl.DataFrame:
        """Read a series' rows, which may leave out any column but the target."""
        rows = self._parse(body)
        has_lags = bool(rows) and isinstance(rows[0], dict) and self.schema.inputs[0].name in rows[0]
        self._check(rows, self._names if has_lags else {self.schema.targets[0].name: None})
        cells = [{name: own for name, own in row.items() if not isinstance(own, list | dict)} for row in rows]
        return to_frame(cells or {self.schema.targets[0].name: []}, self.schema)

    def write(self, encoded: Encoded, values: np.ndarray, asked: Questions) -> bytes:
        try:
            self.predictor.check_finite(encoded.values, values)
        except UserError as error:
            raise request_error(error, "rows") from error
        columns = {
            name: cells.tolist()
            for name, cells in self.predictor.outputs.answers(encoded.values, values, asked).items()
        }
        for name, labels in self.predictor.outputs.labels.items():
            columns[name] = [labels[code] for code in columns[name]]
        predictions = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        answer = {"predictions": predictions, "unknown": encoded.unknown, "outside": encoded.outside}
        return pydantic_core.to_json(answer, inf_nan_mode="null")

    def _parse(self, body: bytes) -> list[Any]:
        try:
            content = pydantic_core.from_json(body)
        except ValueError as error:
            raise RequestError([detail(f"The body is not JSON: {error}.", "json_invalid")]) from error
        if not isinstance(content, dict) or not isinstance(rows := content.get("rows"), list):
            raise RequestError([detail('Send {"rows": [{"column": value}]}.', "missing", "rows")])
        if len(rows) > self.max_rows:
            raise RequestError([detail(f"Send at most {self.max_rows:,} rows at once.", "too_long", "rows")], 413)
        return rows

    def _encode_plain(self, rows: list[Any]) -> np.ndarray | None:
        """Encode without a DataFrame (fast path). None unless each cell is null, a number or a known category."""
        if self.schema.term_slots:
            return None
        try:
            cells = [row[name] if codes is None else codes[row[name]] for row in rows for name, codes in self._codes]
            if not set(map(type, cells)) <= {float, int, type(None)}:
                return None
            raw = np.array(cells, dtype=float).reshape(-1, len(self._codes))
        except (KeyError, TypeError, OverflowError):
            return None
        return None if np.isinf(raw).any() else raw

    def _check(self, rows: list[Any], wanted: Mapping[str, None]) -> None:
        errors = []
        for at, row in enumerate(rows):
            if not isinstance(row, dict):
                errors.append(detail("A row is an object of columns and their values.", "dict_type", "rows", at))
            else:
                for name in wanted:
                    if name not in row:
                        errors.append(detail(f"{name} is missing. Send null for a blank.", "missing", "rows", at, name))
                    elif isinstance(row[name], list | dict):
                        errors.append(detail(f"{name} must be a single value.", "value_error", "rows", at, name))
            if len(errors) >= MAX_ERRORS:
                break
        if errors:
            raise RequestError(errors[:MAX_ERRORS])

    def request_schema(self) -> Json:
        forms = [self.schema.targets, self.schema.inputs] if self.schema.series else [self.schema.inputs]
        rows = [_object({column.name: _cell_schema(column) for column in columns}) for columns in forms]
        if series := self.schema.series:
            others = [
                *([Column(series.group, "text")] if series.group else []),
                *filter(None, [series.time]),
                *series.others,
            ]
            rows[0]["properties"] |= {column.name: _cell_schema(column) for column in others}
        row = rows[0] if len(rows) == 1 else {"anyOf": rows}
        return _object({"rows": {"type": "array", "maxItems": self.max_rows, "items": row}})

    def response_schema(self) -> Json:
        outputs, number = self.predictor.outputs, {"type": ["number", "null"]}
        columns: Json = dict.fromkeys([*outputs.prediction_columns, *outputs.quantile_columns], number)
        columns |= {name: {"type": "string", "enum": labels} for name, labels in outputs.labels.items()}
        columns |= {name: {"type": "number", "minimum": 0, "maximum": 1} for name in outputs.probability_columns}
        return _object(
            {
                "predictions": {"type": "array", "items": _object(columns) | {"additionalProperties": True}},
                "unknown": _counts("hold a category that was unseen or rare in training"),
                "outside": _counts("are infinite or lie well outside the training range"),
            }
        )


def _counts(what: str) -> Json:
    description = f"By column, how many cells {what}."
    return {"type": "object", "additionalProperties": {"type": "integer"}, "description": description}


def _plain_codes(column: Column) -> Mapping[str | None, float] | None:
    if column.kind == "number":
        return None
    return {None: math.nan, **{word: code for code, word in enumerate(column.categories or column.words)}}


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _cell_schema(column: Column) -> Json:
    if column.clock:
        return {"type": ["string", "number", "null"], "description": "Such as 18:40:00 or 1h 30min, or seconds."}
    if column.kind == "number":
        return {"type": ["number", "null"]}
    if column.kind == "text":
        return {"type": ["string", "null"]}
    if column.kind == "date":
        return {"type": ["string", "null"], "description": "Such as 2024-01-31 or 2024-01-31T12:00:00."}
    if len(column.categories) > limits.CATEGORIES:
        return {"type": ["string", "null"]}
    known = {"type": "string", "enum": column.categories or column.words}
    other = {"type": "boolean"} if column.kind == "boolean" else {"type": "string", "description": "Counts as unknown."}
    return {"anyOf": [known, other, {"type": "null"}]}
