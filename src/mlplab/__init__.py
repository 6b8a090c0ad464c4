"""Train, compare, understand and ship multilayer perceptrons. Each name is imported when first used."""

from typing import TYPE_CHECKING

from mlplab.lazy import lazy_exports

if TYPE_CHECKING:
    from mlplab.api import Run, train
    from mlplab.errors import UserError
    from mlplab.estimators import MLPClassifier, MLPRegressor
    from mlplab.inference.predictor import Predictor, load
    from mlplab.training.fast.module import FastMLPModule
    from mlplab.training.module import MLPModule

__all__ = [
    "FastMLPModule",
    "MLPClassifier",
    "MLPModule",
    "MLPRegressor",
    "Predictor",
    "Run",
    "UserError",
    "load",
    "train",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "FastMLPModule": "training.fast.module",
        "MLPClassifier": "estimators",
        "MLPModule": "training.module",
        "MLPRegressor": "estimators",
        "Predictor": "inference.predictor",
        "Run": "api",
        "UserError": "errors",
        "load": "inference.predictor",
        "train": "api",
    },
)
