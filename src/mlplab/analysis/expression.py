"""The formula that a regression model has learned, in the data's own units."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from mlplab.config.schema import Config
from mlplab.nn.heads import RegressionHead
from mlplab.nn.model import Model, average, in_chunks
from mlplab.nn.scaling import Scaler
from mlplab.tables.schema import Schema

MLP = "mlplab.nn.mlp.MLP"
MAX_TERMS, MAX_CATEGORIES = 20, 10


def is_linear(config: Config) -> bool:
    model = config.model
    return config.task == "regression" and model.arguments.get("hidden") == [] and model.import_path == MLP


@torch.no_grad()
def exact_expression(model: Model) -> list[str]:
    """Return a formula for each target of a linear model; none if its preprocessing does more than rescale."""
    scaler, schema = model.members[0].preprocessor, model.blueprint.schema
    is_straight = isinstance(head := model.head, RegressionHead) and not (head.log_outputs or head.quantiles)
    if not (isinstance(scaler, Scaler) and is_straight) or len(schema.inputs) > MAX_TERMS:
        return []
    centre, steps = scaler.mean.expand(scaler.width), scaler.spread.expand(scaler.width)
    at_centre = _unclipped(model, centre[None])
    weights = (_unclipped(model, centre + torch.diag(steps)) - at_centre) / steps[:, None]
    constants = at_centre[0] - centre.double() @ weights
    names = [column.name for column in schema.inputs]
    return [
        formula(target.name, dict(zip(names, slopes.tolist(), strict=True)), float(constant))
        for target, slopes, constant in zip(schema.targets, weights.T, constants, strict=True)
    ]


def _unclipped(model: Model, raw: Tensor) -> Tensor:
    return average([cast(RegressionHead, own.head).in_own_units(own.outputs(raw)) for own in model.members])


def fitted_expression(model: Model, raw: Tensor) -> list[str]:
    """Fit a linear formula to the model's predictions of each target, over the terms that matter most."""
    schema, lines = model.blueprint.schema, []
    names, terms = _terms(schema, raw.numpy())
    centre, spread = terms.mean(0), terms.std(0)
    standard = (terms - centre) / spread
    for target, values in zip(schema.targets, model.head.decide(in_chunks(model, raw)).T.numpy(), strict=True):
        chosen, weights, residuals = _forward_selection(standard, values - values.mean())
        weights = weights / spread[chosen]
        named = {names[at]: weight for at, weight in sorted(zip(chosen, weights, strict=True))}
        text = formula(target.name, named, values.mean() - centre[chosen] @ weights).replace(" = ", " ≈ ", 1)
        lines.append(f"{text}    (R2 = {1 - residuals.var() / values.var() if values.var() else 1:.4f})")
    return lines


def _terms(schema: Schema, raw: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Build the candidate terms: mean-imputed numbers, and an indicator for each of the commonest categories."""
    terms = {}
    for column, values in zip(schema.inputs, raw.T, strict=False):
        if labels := column.categories or column.words:
            codes, counts = np.unique(values[values < len(labels)], return_counts=True)
            for code in codes[np.argsort(-counts)[:MAX_CATEGORIES]]:
                terms[f"[{column.name} is {labels[int(code)]}]"] = values == code
        else:
            name = {"date": f"days({column.name})", "text": f"length({column.name})"}.get(column.kind, column.name)
            terms[name] = np.where(np.isnan(values), np.nanmean(values), values)
    terms = {name: values for name, values in terms.items() if values.std() > 0}
    return list(terms), np.array(list(terms.values()), dtype=float).reshape(len(terms), len(raw)).T


def _forward_selection(terms: np.ndarray, values: np.ndarray) -> tuple[list[int], np.ndarray, np.ndarray]:
    """Select terms greedily by their correlation with the residuals. Return them, their weights and the residuals."""
    chosen: list[int] = []
    weights, residuals = np.zeros(0), values
    while len(chosen) < min(MAX_TERMS, terms.shape[1], len(values) // 3):
        match = abs(residuals @ terms)
        if match.max() <= 1e-6 * len(values) * values.std():
            break
        chosen.append(int(match.argmax()))
        weights = np.linalg.lstsq(terms[:, chosen], values, rcond=None)[0]
        residuals = values - terms[:, chosen] @ weights
    return chosen, weights, residuals


def formula(target: str, weights: dict[str, float], constant: float) -> str:
    terms = [*((weight, f" * {name}") for name, weight in weights.items()), (constant, "")]
    text = " ".join(f"{'-' if weight < 0 else '+'} {abs(weight):#.5g}{name}" for weight, name in terms)
    return f"{target} = {text[2:] if text[0] == '+' else '-' + text[2:]}"
