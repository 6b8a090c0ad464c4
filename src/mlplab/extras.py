"""Packages that only some commands need."""

import shlex
import sys
from importlib import import_module
from typing import Any

from mlplab.errors import UserError


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(f"This needs {error.name}. {how_to_install(extra)}") from error


def how_to_install(extra: str) -> str:
    """Return the pip command for an extra. This interpreter has mlplab, so pip adds only the extra's packages."""
    return f"Run: {shlex.join([sys.executable, '-m', 'pip', 'install', f'mlplab[{extra}]'])}"
