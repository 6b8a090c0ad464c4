"""Finding a stored run's data files again, after they have moved. The data's hash counts, and not its path."""

import itertools
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from mlplab.config.checks import parse_config
from mlplab.config.schema import Config
from mlplab.errors import UserError
from mlplab.runs.folder import RunFolder
from mlplab.runs.settings import FILE_KEYS, flatten
from mlplab.training.datamodules import stored_datamodule


def find_data_files(
    config: Config,
    folder: RunFolder,
    named: Mapping[str, str],
    options: Mapping[str, str],
    say: Callable[[str], object],
) -> Config:
    """Point a run's config at its files as they lie now.

    `named` has the files that the user gave, and `options` the way to give each, both by key.
    """
    settings = flatten(config.to_dict())
    stored = {key: path for key in FILE_KEYS if isinstance(path := settings.get(key), str) and path}
    for key in named.keys() - stored.keys():
        raise UserError(f"The run in {folder.path} was trained without {key}. Leave out {options[key]}.")
    places = {key: [named[key]] if key in named else _places(path, folder) for key, path in stored.items()}
    for key, path in stored.items():
        if not places[key] and config.dataset.is_from("mlplab"):  # a user's own class may take other things than files
            raise UserError(f"The run's data is no longer at {path}. Name the file with {options[key]}.")
    combinations = itertools.product(*(places[key] or [stored[key]] for key in stored))
    choices = [dict(zip(stored, paths, strict=True)) for paths in combinations]
    chosen = choices[0]
    if len(choices) > 1:
        chosen = next((files for files in choices if _has_same_data(_with_files(config, files), folder)), chosen)
    for key, path in chosen.items():
        if key not in named and places[key] and _absolute(Path(path)) != _absolute(Path(stored[key]).expanduser()):
            say(f"Reading {path} in place of {stored[key]}. To name another file, use {options[key]}.")
    return _with_files(config, chosen)


def _places(stored: str, folder: RunFolder) -> list[str]:
    """List where a file may be: at its stored path, or at an end of that path from above the run or the user."""
    path = _absolute(Path(stored).expanduser())
    ends = [Path(*path.parts[start:]) for start in range(1, len(path.parts))]
    starts = _absolute(folder.path), folder.path.resolve(), Path.cwd()
    roots = [root for start in starts for root in (start, *start.parents)]
    found: dict[Path, str] = {}
    for place in (Path(stored).expanduser().absolute(), path, *(root / end for end in ends for root in roots)):
        with suppress(OSError):
            found.setdefault(place.resolve(strict=True), str(place))
    return list(found.values())


def _absolute(path: Path) -> Path:
    """Remove `..` without following links, or asking for folders that may be gone."""
    return Path(os.path.normpath(path.absolute()))


def _with_files(config: Config, files: Mapping[str, str]) -> Config:
    settings = config.to_dict()
    settings["dataset"] |= {key.removeprefix("dataset."): path for key, path in files.items()}
    return parse_config(settings)


def _has_same_data(config: Config, folder: RunFolder) -> bool:
    with suppress(UserError):
        return stored_datamodule(config, folder).rows.digest == folder.read_result().data_hash
    return False
