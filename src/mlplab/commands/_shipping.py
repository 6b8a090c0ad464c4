"""The arguments that predict, evaluate, drift, export and serve share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlplab.errors import UserError
from mlplab.runs.own_code import parts_in

if TYPE_CHECKING:
    from mlplab.inference.predictor import Predictor

READING = {
    "encoding": "such as utf-8, utf-16, cp1252 or gb18030",
    "separator": "one character, or comma, semicolon, tab, space or pipe",
    "decimal": "point or comma",
    "header": "true or false",
    "skip": "the number of lines above the table",
    "date_format": "day-first, month-first, spreadsheet (serial numbers), or a pattern such as %%d/%%m/%%Y",
    "sheet": "of a workbook: its name, or its number from 1",
}


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def parser_for(verb: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"mlplab {verb}", description=description)
    parser.add_argument("run", metavar="RUN", type=user_path, help="a run folder, or a copy of its model folder")
    parser.add_argument(
        "--code", metavar="FILE.py", action="append", default=[], help="defines the model's own network or metrics"
    )
    return parser


def predictor_for(options: argparse.Namespace) -> "Predictor":
    """Load the model. This imports torch, so check the other arguments first."""
    from mlplab.inference.predictor import load

    return load(options.run, *parts_in(options.code))


def add_input(parser: argparse.ArgumentParser, description: str) -> None:
    parser.add_argument("input", metavar="INPUT", type=user_path, help=description)
    group = parser.add_argument_group("reading a table", "Each is inferred from the file unless it is given.")
    types: dict[str, Any] = {"header": lambda text: {"true": True, "false": False}.get(text.lower(), text), "skip": int}
    for name, meaning in READING.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=types.get(name, str), help=meaning)


def reading(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in READING}


def checked_output(path: Path, endings: tuple[str, ...]) -> Path:
    """Validate the output path. A symlink is resolved, so that its target is replaced and not the link."""
    if path.suffix.lower() not in endings:
        raise UserError(f"-o {path}: the name must end in {' or '.join(endings)}.")
    if not path.parent.is_dir():
        raise UserError(f"-o {path}: there is no folder {path.parent}. Create it first.")
    if path.exists() and not path.is_file():
        raise UserError(f"-o {path} is not a file. Choose another name.")
    return path.resolve() if path.is_symlink() else path
