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
        # This very Python has mlplab already, from wherever it came, so pip adds only the extra's packages.
        command = shlex.join([sys.executable, "-m", "pip", "install", f"mlplab[{extra}]"])
        raise UserError(f"This needs {error.name}. Run: {command}") from error
