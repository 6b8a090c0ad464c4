"""Packages that only some commands need."""

from importlib import import_module
from typing import Any

from mlplab.errors import UserError


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(f"This needs {error.name}. In a clone of mlplab, run: pip install '.[{extra}]'") from error
