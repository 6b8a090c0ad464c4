"""Train, compare, understand and ship multilayer perceptrons.

`train`, `load`, `MLPClassifier` and `MLPRegressor` are imported when they are first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlplab.api import Run, train
    from mlplab.errors import UserError
    from mlplab.estimators import MLPClassifier, MLPRegressor
    from mlplab.inference.predictor import Predictor, load

__all__ = ["MLPClassifier", "MLPRegressor", "Predictor", "Run", "UserError", "load", "train"]

_MODULES = {
    **dict.fromkeys(("Run", "train"), "api"),
    **dict.fromkeys(("MLPClassifier", "MLPRegressor"), "estimators"),
    **dict.fromkeys(("Predictor", "load"), "inference.predictor"),
    "UserError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'mlplab' has no attribute {name!r}")
    return getattr(import_module(f"mlplab.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
