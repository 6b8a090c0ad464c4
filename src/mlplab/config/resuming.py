"""The config of a run that is being continued."""

from collections.abc import Sequence
from pathlib import Path

from mlplab.config.arguments import key_of
from mlplab.config.checks import check
from mlplab.errors import UserError
from mlplab.runs.folder import Config, RunFolder
from mlplab.runs.settings import flatten

CHANGEABLE = ("trainer.", "callbacks.", "speed.", "report")  # anything else would make it another experiment


def resumed(typed: Config, overrides: Sequence[str]) -> tuple[Config, RunFolder]:
    """The stored config with the values that were typed beside `resume`."""
    path = Path(typed["resume"]).absolute()
    folder = RunFolder(path.parent.parent if path.suffix == ".ckpt" else path)
    config = folder.read_config()
    for key in set(map(key_of, overrides)) - {"resume"}:
        if not key.startswith(CHANGEABLE):
            if _setting(typed, key) == _setting(config, key):
                continue  # the first command may be repeated, with `resume` added
            raise UserError(
                f"A resumed run keeps its own {key}. Only trainer.KEY, callbacks.KEY, speed.KEY and report can change."
            )
        *parents, name = key.split(".")
        source, target = typed, config
        for parent in parents:
            source = source[parent]
            target[parent] = target.get(parent) or dict(source)
            target = target[parent]
        target[name] = source.get(name)
    check(config, ())
    return config, folder


def _setting(config: Config, key: str) -> object:
    """For a group, the option that was chosen."""
    if key in config["groups"]:
        return config["groups"][key]
    return {name: value for name, value in flatten(config).items() if f"{name}.".startswith(f"{key}.")}
