"""Importing a user's own code, which may be installed or merely lie in the working folder."""

import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from mlplab.errors import UserError, first_line, suggest


def locate(path: str, key: str) -> Any:
    """Import the class or function that `module.name` names. `key` is the setting that gave the path."""
    module_name, _, name = str(path).rpartition(".")
    if not (module_name and _is_dotted(str(path))):
        raise UserError(f"{key}={path} names no class or function. Write MODULE.NAME, such as my_file.MyClass.")
    module = _imported(module_name, f"{key} names {path}")
    if not hasattr(module, name):
        names = (name for name, value in vars(module).items() if callable(value))
        place = getattr(module, "__file__", None) or module_name
        raise UserError(f"{key} names {path}, but {place} has no {name}. {suggest(name, names)}")
    return getattr(module, name)


def parts_in(names: Iterable[str]) -> list[Callable[..., Any]]:
    """Collect the classes and functions of these `.py` files or modules, which the user has named."""
    return [part for name in names for part in vars(_named_module(name)).values() if callable(part)]


def _named_module(name: str) -> ModuleType:
    file, wanted_by = Path(name).expanduser(), f"--code names {name}"
    if file.suffix != ".py" and _is_dotted(name):
        return _imported(name, wanted_by)
    if file.suffix != ".py" or not file.is_file():
        raise UserError(f"{wanted_by}, which is neither a .py file nor a module. Check the path.")
    _search_also(file.absolute().parent)
    module = _imported(file.stem, wanted_by)
    if Path(getattr(module, "__file__", None) or "").resolve() != file.resolve():
        raise UserError(f"{wanted_by}, but Python has another module called {file.stem}. Rename the file.")
    return module


def _is_dotted(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


def _imported(name: str, wanted_by: str) -> ModuleType:
    package = name.partition(".")[0]
    try:
        if package not in sys.modules and not find_spec(package):
            _search_also(Path.cwd())
        return import_module(name)
    except ImportError as error:
        raise UserError(
            f"{wanted_by}, which cannot be imported ({first_line(error)}). "
            "Install what is missing, or run from the folder that holds it."
        ) from error


def _search_also(folder: Path) -> None:
    """Add a folder to the import path: last, so that no file there can stand in for an installed package."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
