"""The module's keywords: their defaults, and their plain form in a checkpoint.

A checkpoint holds names and never import paths, so loading one runs no code that it chose.
"""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer, lr_scheduler

from mlplab.errors import UserError
from mlplab.nn import losses, metrics, regression_losses, table_losses
from mlplab.nn.forecast_head import ForecastHead
from mlplab.nn.heads import MulticlassHead, RegressionHead, default_head
from mlplab.nn.horizon_mlp import HorizonMLP
from mlplab.nn.metrics import Metrics
from mlplab.nn.mlp import MLP
from mlplab.nn.model import Part
from mlplab.nn.scaling import Scaler
from mlplab.nn.table_features import TableFeatures
from mlplab.nn.table_mlp import TableMLP
from mlplab.nn.window_features import WindowFeatures
from mlplab.runs import registry
from mlplab.tables.schema import Schema
from mlplab.training import schedules

# A class or function, a `functools.partial` of one, or the plain form.
PartLike = Callable[..., Any] | Part | Mapping[str, Any]
Code = Sequence[Callable[..., Any]]

_TRAINING_PARTS: dict[str, Callable[..., Any]] = {
    part.__name__: part
    for namespace in (nn, torch.optim, lr_scheduler, losses, regression_losses, table_losses)
    for part in vars(namespace).values()
    if isinstance(part, type) and issubclass(part, nn.Module | Optimizer | lr_scheduler.LRScheduler)
} | {"cosine": schedules.cosine, "warmup_decay": schedules.warmup_decay}


def default_parts(schema: Schema) -> dict[str, Part]:
    optimizer = Part(torch.optim.Adam, {"lr": 1e-3})
    if schema.is_forecast:
        parts = {"preprocessor": Part(WindowFeatures), "network": Part(HorizonMLP, {"hidden": [256, 256]})}
        return parts | {"head": Part(ForecastHead), "loss": Part(regression_losses.Quantile), "optimizer": optimizer}
    if schema.file_columns:
        preprocessor = Part(TableFeatures, {"extrapolate": True})
        network = Part(TableMLP, {"hidden": [256, 256], "init": "he"})
    else:
        preprocessor, network = Part(Scaler), Part(MLP, {"hidden": [128, 64]})
    head = default_head(schema)
    by_head: dict[object, type] = {RegressionHead: nn.MSELoss, MulticlassHead: losses.CrossEntropy}
    return {
        "preprocessor": preprocessor,
        "network": network,
        "head": Part(head),
        "loss": Part(by_head.get(head, losses.BinaryCrossEntropy)),
        "optimizer": optimizer,
    }


def default_metrics(schema: Schema) -> Metrics:
    names = ("accuracy", "precision", "recall", "f1", "auroc", "average_precision", "log_loss")
    errors = ("mase", "smape") * schema.is_forecast + ("rmse", "mae", "r2")
    return {name: getattr(metrics, name) for name in (names if schema.classes else errors)}


def as_part(given: PartLike, keyword: str, code: Code) -> Part:
    if isinstance(given, Part):
        return given
    if isinstance(given, Mapping):
        if given["settings"] is None:
            raise UserError(f"A checkpoint cannot hold this {keyword}. Pass it again: {keyword}=...")
        return Part(find(given["name"], code), given["settings"])
    if isinstance(given, partial):
        # A NumPy number would reach the optimizer's state, and stop a checkpoint from loading under `weights_only`.
        settings = {key: v.item() if isinstance(v, np.generic) else v for key, v in given.keywords.items()}
        return Part(partial(given.func, *given.args) if given.args else given.func, settings)
    if isinstance(given, nn.Module) and keyword == "loss":
        return Part(partial(copy.deepcopy, given))
    if isinstance(given, nn.Module) or not callable(given):
        raise UserError(f"{keyword}= takes a class, or functools.partial(CLASS, ...), not a {type(given).__name__}.")
    return Part(given)


def to_plain(part: Part) -> dict[str, Any]:
    """Describe a part as plain data. Its settings are None where that is impossible."""
    try:
        settings = None if isinstance(part.make, partial) else json.loads(json.dumps(part.settings))
    except TypeError:
        settings = None
    return {"name": name_of(part.make), "settings": settings}


def name_of(part: Callable[..., Any]) -> str:
    name = getattr(part, "__name__", "")
    return name if _TRAINING_PARTS.get(name) is part else registry.name_of(part)


def find(name: str, code: Code) -> Callable[..., Any]:
    try:
        return _TRAINING_PARTS.get(name) or registry.find(name, code)
    except UserError:
        own = name.rpartition(":")[2]
        raise UserError(f"This checkpoint uses {own}, which is not part of mlplab. Add code=[{own}].") from None
