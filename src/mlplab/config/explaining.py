"""Hydra's and pydantic's errors in one line each, with the cure."""

import re
from pathlib import Path
from typing import Any

from hydra.errors import MissingConfigException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException
from pydantic import ValidationError
from yaml import YAMLError

from mlplab.config.arguments import HOW_TO_SET
from mlplab.errors import first_line, suggest
from mlplab.extras import how_to_install
from mlplab.runs.settings import flatten, spelled

GLOBAL_PACKAGE = "Start the file with the line `# @package _global_`."
KINDS = {"bool_type": "true or false", "string_type": "a name", "list_type": "a list", "int_type": "a whole number"}


def explain(error: Exception, conf: Path) -> str:
    text, cause = str(error).strip(), error.__cause__
    if isinstance(error, YAMLError):
        return f"A config file is not valid YAML: {' '.join(text.split())}"
    if isinstance(cause, ConfigAttributeError | ConfigKeyError) and (found := re.search(r"override '(.+?)'", text)):
        return f"There is no setting {found[1]}. {_cure_for_key(found[1], cause, conf)}"
    if isinstance(error, OverrideParseException) and not re.match(r"[^=]+=", error.override):
        as_file = f" For a file: dataset=table dataset.path={error.override}" if Path(error.override).is_file() else ""
        return f"{error.override} is not a setting. {HOW_TO_SET}{as_file}"
    if isinstance(error, MissingConfigException) and "/" in (error.missing_cfg_file or ""):
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        if group == "hydra/launcher" and option in ("submitit_slurm", "submitit_local"):
            return f"This needs submitit. {how_to_install('slurm')}"
        if (own := Path("conf", group, f"{option}.yaml")).exists():
            return f"There is no built-in {group} called {option}. To use {own}, add --config-dir conf."
        options = error.options or sorted(file.stem for file in (conf / group).glob("*.yaml"))  # none within a list
        return f"There is no {group} called {option}. {suggest(option, options)}"
    if found := re.search(r"Ambiguous value for argument '(.+?)=(.*)'", text):
        return f"{found[1]}={found[2]} is ambiguous. For a list write {found[1]}=[{found[2]}]; for a sweep add -m."
    if found := re.match(r"In '(.+?)': Could not override '(\w+)@", text):
        return f"{found[1]}.yaml cannot choose the {found[2]}. {GLOBAL_PACKAGE}"
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith(("See http", "    "))]
    return " ".join(lines[:2]) + (f" ({first_line(cause)})" if isinstance(cause, OmegaConfBaseException) else "")


def explain_invalid(error: ValidationError, settings: Any, prefix: str) -> str:
    """Name the first invalid setting, and say what it should be."""
    faults = [(*_locate(fault["loc"], settings), fault) for fault in error.errors()]
    key, value, first = max(faults, key=lambda found: found[0].startswith(f"{faults[0][0]}."))
    if first["type"] == "missing":
        name = first["loc"][-1]
        if key.startswith(("callbacks.", "logger.")):
            return f"{key} names no class. Check its spelling, or give it a _target_."
        return f"The {prefix}{key or 'main'} settings lack {name}. Add that to the option's YAML file."
    if first["type"] == "extra_forbidden":
        return f"There is no setting {prefix}{key}. Check its spelling."
    # A setting with several forms has a fault for each.
    forms = [KINDS.get(f["type"]) or f.get("ctx", {}).get("expected") for other, _, f in faults if other == key]
    wanted = ", or ".join(dict.fromkeys(form.replace("'", "") for form in forms if form)) or "a section of settings"
    return f"{prefix}{key}={spelled(value)} is not allowed. Use {wanted}."


def _locate(location: tuple[int | str, ...], settings: Any) -> tuple[str, Any]:
    """Find the key and the value at pydantic's location, which also holds the names of a union's members."""
    keys = []
    for step in location:
        if isinstance(settings, dict) and step in settings:
            keys.append(str(step))
            settings = settings[step]
    return ".".join(keys), settings


def _cure_for_key(key: str, cause: ConfigAttributeError | ConfigKeyError, conf: Path) -> str:
    """Suggest the dataset that has this key, the same name in another place, or a similar name in this place."""
    prefix, name = str(cause.full_key).removesuffix(str(cause.key)), key.rpartition(".")[2]
    for option in ("table", "series"):
        if key in _keys(OmegaConf.load(conf / "dataset" / f"{option}.yaml")):
            return f"It belongs to dataset={option}."
    others = (other for other in _keys(cause.parent_node._get_root()) if not other.startswith("hydra."))
    if elsewhere := [other for other in others if other.endswith((f".{name}", f".max_{name}"))]:
        return f"Did you mean {' or '.join(elsewhere)}?"
    hint = suggest(str(cause.full_key), [f"{prefix}{other}" for other in cause.parent_node or ()])
    return f"{hint} Any other Trainer flag needs a plus: +{key}=..." if prefix == "trainer." else hint


def _keys(config: Any) -> list[str]:
    plain: Any = OmegaConf.to_container(config)
    return list(flatten(plain))
