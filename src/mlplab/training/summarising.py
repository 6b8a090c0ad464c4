"""What a finished model keeps of its rows: a summary of each column, and how its held-out errors are spread."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mlplab.data.folds import Fold
from mlplab.nn.forecast_head import ForecastHead
from mlplab.nn.heads import RegressionHead
from mlplab.nn.model import Model, in_chunks

MAX_ROWS, MIN_ROWS, MAX_CELLS = 50_000, 2000, 2**24
COMPARED_ROWS = 1000  # on which the members' disagreement is measured


@torch.no_grad()
def summarise(model: Model, folds: Sequence[Fold], val_outputs: Sequence[Tensor] | None = None) -> None:
    """Give the model its `summary` and, with held-out rows, its `intervals`. A forecaster gets only those."""
    rows = folds[-1].train.rows
    if isinstance(model.head, ForecastHead):
        if len(held_out := folds[0].val):
            values = in_chunks(lambda own: model(rows.inputs[own]), held_out.indices)
            model.add_bands().fit(values, held_out.raw_targets()[:, : model.head.horizon])
        return
    fitting = np.union1d(folds[-1].train.indices, folds[-1].val.indices)
    model.add_summary().fit(rows.inputs.numpy(), fitting)
    if isinstance(model.head, RegressionHead) and any(len(fold.val) for fold in folds):
        pairs = zip(model.members, folds, strict=True)
        _fit_intervals(model, folds, val_outputs or [fold.val.outputs(member) for member, fold in pairs])


def _fit_intervals(model: Model, folds: Sequence[Fold], outputs: Sequence[Tensor]) -> None:
    rows, held_out = folds[0].val.rows, torch.cat([fold.val.indices for fold in folds])
    values = torch.cat([member.head(own) for member, own in zip(model.members, outputs, strict=True)])
    owners = torch.cat([torch.full((len(fold.val),), at) for at, fold in enumerate(folds)])
    most = min(max(MAX_CELLS // max(folds[0].preprocessor.width, rows.schema.width), MIN_ROWS), MAX_ROWS)
    sample = torch.randperm(len(held_out), generator=torch.Generator().manual_seed(0))[:most]
    raw, weights = rows.inputs[held_out[sample]], rows.weights_of(held_out[sample])
    model.add_intervals().fit(
        in_chunks(model.error_features, raw),
        model.head.decide(values[sample]),
        rows.targets[held_out[sample]].double(),
        torch.ones(len(sample)) if weights is None else weights,
        _disagreement(model, raw[:COMPARED_ROWS], owners[sample[:COMPARED_ROWS]]),
    )


def _disagreement(model: Model, raw: Tensor, owners: Tensor) -> Tensor:
    """Estimate the variance among the members on new rows, from those that did not hold each of these rows out."""
    if (count := len(model.members)) < 3:
        return torch.empty(0)
    each = torch.stack([model.head.decide(member(raw)) for member in model.members], 1)
    others = each[owners[:, None] != torch.arange(count)].unflatten(0, (len(raw), count - 1))
    return others.var(1) * (1 - 1 / count)
