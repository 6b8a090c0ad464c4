"""The forward pass on encoded rows, shared by the predictor and the ONNX export."""

from contextlib import nullcontext

import numpy as np
import torch

from mlplab.allocator import reusing_memory
from mlplab.nn.intervals import Limits
from mlplab.nn.model import ROWS_AT_ONCE, Model, in_chunks
from mlplab.tables.schema import Schema


def predict_values(model: Model, schema: Schema, raw: np.ndarray) -> np.ndarray:
    """Return probabilities, or numbers in the target's units."""
    if not len(raw):
        return predict_values(model, schema, np.zeros((1, raw.shape[1])))[:0]
    with torch.inference_mode(), reusing_memory() if len(raw) > ROWS_AT_ONCE else nullcontext():
        rows = torch.from_numpy(raw)
        return blank_without_history(schema, rows, in_chunks(model, rows)).numpy()


def predict_bounds(model: Model, raw: np.ndarray, values: np.ndarray, limits: Limits) -> np.ndarray:
    """Return each target's lower end, then each one's upper end."""
    if not len(raw):
        return np.zeros((0, 2 * len(limits)))
    rows, known = torch.from_numpy(raw), torch.from_numpy(values)
    with torch.inference_mode():
        return in_chunks(
            lambda at: torch.cat(model.bounds(rows[at], known[at], limits), 1), torch.arange(len(raw))
        ).numpy()


def blank_without_history(schema: Schema, raw: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Set the values to NaN where a series of format 1 has no earlier value to forecast from."""
    return torch.where(raw[:, :1].isnan(), raw[:, :1], values) if schema.series and not schema.is_forecast else values
