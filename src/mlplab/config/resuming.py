"""The config of a run that is being continued."""

from collections.abc import Sequence
from pathlib import Path

from mlplab.config.arguments import key_of
from mlplab.config.checks import parse_config, reopened
from mlplab.config.schema import Config
from mlplab.errors import UserError
from mlplab.runs.folder import RunFolder
from mlplab.runs.settings import FILE_KEYS, Settings, flatten

# All else makes another experiment. The run of `init_from` may have moved.
CHANGEABLE = ("trainer.", "callbacks.", "speed.", "logger", "report", "budget", "init_from")


def resumed(config: Config, overrides: Sequence[str]) -> tuple[Config, RunFolder]:
    """Find the run that `resume` names, and apply the values typed beside it to its stored config."""
    path = Path(config.resume or "").absolute()
    folder = RunFolder(path.parent.parent if path.suffix == ".ckpt" else path)
    typed, stored = config.to_dict(), folder.read_settings()
    if stored["groups"].get("model") == "ensemble":
        raise UserError(f"{folder.path} joins a search's trials, and has no training to go on with. Repeat the search.")
    if config.init_from and not stored.get("init_from"):
        raise UserError("resume goes on with a run, and init_from starts a new one. Drop one of them.")
    for key in set(map(key_of, overrides)) - {"resume", *named_files(config, overrides)}:
        if not key.startswith(CHANGEABLE):
            if _setting(typed, key) == _setting(stored, key):
                continue  # the first command may be repeated, with `resume` added
            raise UserError(
                f"A resumed run keeps its own {key}. Only trainer, callbacks, logger, speed, report, budget and the "
                "paths of its data can change."
            )
        *parents, name = key.split(".")
        source, target = typed, stored
        for parent in parents:
            source = source[parent]
            target[parent] = target.get(parent) or dict(source)
            target = target[parent]
        target[name] = source.get(name)
    if "logger" in map(key_of, overrides):
        stored["groups"]["logger"] = config.groups.get("logger", ",".join(config.logger))
    return parse_config(reopened(stored, overrides)), folder


def named_files(config: Config, overrides: Sequence[str]) -> dict[str, str]:
    """Return the data files that the overrides name, by key."""
    settings, typed = flatten(config.to_dict()), set(map(key_of, overrides))
    return {key: str(settings[key]) for key in FILE_KEYS if key in typed and settings.get(key)}


def _setting(config: Settings, key: str) -> object:
    """Return the values under a key or, for a group, the option that was chosen."""
    if key in config["groups"]:
        return config["groups"][key]
    return {name: value for name, value in flatten(config).items() if f"{name}.".startswith(f"{key}.")}
