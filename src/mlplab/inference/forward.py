"""The forward pass on encoded rows, shared by the predictor and the ONNX export."""

import copy
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch

from mlplab.allocator import reusing_memory
from mlplab.nn.heads import Head
from mlplab.nn.intervals import Limits
from mlplab.nn.model import ROWS_AT_ONCE, Model, in_chunks
from mlplab.nn.network_ensemble import TableEnsemble
from mlplab.nn.stack import padded
from mlplab.nn.table_features import TableFeatures
from mlplab.tables.schema import Schema


def predict_values(model: Model, schema: Schema, raw: np.ndarray) -> np.ndarray:
    """Return probabilities, or numbers in the target's units."""
    if not len(raw):
        return predict_values(model, schema, np.zeros((1, raw.shape[1])))[:0]
    with torch.inference_mode(), reusing_memory() if len(raw) > ROWS_AT_ONCE else nullcontext():
        rows = torch.from_numpy(raw)
        return blank_without_history(schema, rows, in_chunks(model, rows)).numpy()


def for_few_rows(model: Model) -> Callable[[np.ndarray], np.ndarray] | None:
    """Run a table ensemble's members as one stack, which saves most of the calls that a few rows' time goes to.

    The function serves one thread. None for other models, which gain nothing or may not run under vmap.
    """
    first, is_stock = model.members[0], type(model.head).__module__ == Head.__module__
    if len(model.members) == 1 or type(first.network) is not TableEnsemble or not is_stock:
        return None
    if type(first.preprocessor) is not TableFeatures or model.blueprint.schema.term_slots:
        return None
    member, states = copy.deepcopy(first), padded([own.state_dict() for own in model.members])
    stacked = {name: torch.stack([state[name] for state in states]) for name in states[0]}

    @torch.inference_mode()
    def values(raw: np.ndarray) -> np.ndarray:
        rows = torch.from_numpy(raw)
        return torch.vmap(lambda state: torch.func.functional_call(member, state, rows))(stacked).mean(0).numpy()

    return values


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
