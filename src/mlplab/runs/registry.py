"""The code that a saved model may name. A name selects from this list; it is never a path to import."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from mlplab.errors import UserError

ENTRY_POINTS = "mlplab.parts"
BUILT_IN = {
    "mlplab.nn.mlp": ("MLP",),
    "mlplab.nn.scaling": ("Scaler",),
    "mlplab.nn.table_features": ("TableFeatures",),
    "mlplab.nn.table_mlp": ("TableMLP",),
    "mlplab.nn.network_ensemble": ("MLPEnsemble", "TableEnsemble"),
    "mlplab.nn.forecasting": ("Forecaster", "WindowScaler"),
    "mlplab.nn.window_features": ("WindowFeatures",),
    "mlplab.nn.horizon_mlp": ("HorizonMLP",),
    "mlplab.nn.forecast_head": ("ForecastHead",),
    "mlplab.nn.heads": ("BinaryHead", "MulticlassHead", "MultilabelHead", "RegressionHead"),
    "mlplab.nn.metrics": (
        *("accuracy", "precision", "recall", "f1", "auroc", "average_precision", "log_loss"),
        *("rmse", "mae", "r2", "mase", "smape"),
    ),
}
_OUTSIDE = "plugin:"


def name_of(part: Callable[..., Any]) -> str:
    """Name a part. A prefix keeps a user's class called MLP from being loaded as the built-in one."""
    name = getattr(part, "__name__", type(part).__name__)
    return name if name in BUILT_IN.get(getattr(part, "__module__", ""), ()) else _OUTSIDE + name


def find(name: str, given: Sequence[Callable[..., Any]] = ()) -> Callable[..., Any]:
    """Look among the given parts, the built-in ones, and those that installed packages register."""
    for part in given:
        if name_of(part) == name:
            return part
    for module, names in BUILT_IN.items():
        if name in names:
            return getattr(import_module(module), name)

    from importlib.metadata import entry_points  # slow, and rarely needed

    name = name.removeprefix(_OUTSIDE)
    for entry in entry_points(group=ENTRY_POINTS, name=name):
        return entry.load()
    raise UserError(
        f"This model uses {name}, which is not part of mlplab. Name the file that defines it with --code FILE.py, "
        f"or install a package that registers it under the entry point group {ENTRY_POINTS}."
    )
