"""Each column's effect on a prediction, beside made-up rows that follow the training columns."""

import numpy as np
import torch

from mlplab.errors import UserError
from mlplab.inference.forward import predict_values
from mlplab.inference.questions import too_old
from mlplab.inference.shapley import background_size, shapley_values
from mlplab.nn.model import Model

MAX_COLUMNS = 1000


def check_explainable(model: Model) -> None:
    if model.blueprint.schema.series:
        raise UserError("Explanations are for tables, and this model forecasts a series. Leave that option out.")
    if model.summary is None:
        raise too_old("the summaries of its columns that an explanation starts from")
    if (columns := len(model.blueprint.schema.inputs)) > MAX_COLUMNS:
        raise UserError(
            f"Explanations take up to {MAX_COLUMNS:,} columns, and this model has {columns:,}. "
            "The report ranks its columns."
        )


def explain(model: Model, raw: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the baselines (rows, targets) and the effects (rows, columns, targets).

    They add up to the prediction, or to the log-odds: of the second of two classes, or of the predicted one of more.
    """
    schema = model.blueprint.schema
    assert model.summary
    if not len(raw):
        return np.zeros((0, len(schema.targets))), np.zeros((0, len(schema.inputs), len(schema.targets)))
    explained = values.argmax(1) if len(schema.classes) > 2 else np.ones(len(raw), dtype=int)

    def function(mixed: np.ndarray, rows: np.ndarray) -> np.ndarray:
        found = predict_values(model, schema, mixed)
        if not schema.classes:
            return model.head.decide(torch.from_numpy(found)).numpy()
        if len(schema.targets) > 1:
            return _log_ratio(found, 1 - found)
        is_own = np.arange(found.shape[1]) == explained[rows, None]
        return _log_ratio((found * is_own).sum(1), (found * ~is_own).sum(1))[:, None]

    return shapley_values(function, schema, raw, model.summary.background(background_size(len(schema.inputs))))


def _log_ratio(share: np.ndarray, rest: np.ndarray) -> np.ndarray:
    least = np.finfo(np.float64).tiny
    return np.log(share.clip(least)) - np.log(rest.clip(least))
