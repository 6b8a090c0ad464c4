"""From a section of the config to the object that it describes."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.utils import instantiate
from lightning.fabric.utilities.exceptions import MisconfigurationException
from torch import nn

from mlplab.config.schema import Component
from mlplab.errors import UserError, first_line, suggest
from mlplab.nn.model import Part
from mlplab.runs.own_code import locate

TRUSTED_PACKAGES = {"mlplab", "torch", "lightning", "hydra", "omegaconf", "contextlib"}


def part_of(section: Component, group: str) -> Part:
    make, arguments = locate(str(section.import_path), f"{group}._target_"), section.arguments
    refuse_unknown(make, arguments, group)
    return Part(make, {key: nested(value) for key, value in arguments.items()})


def section_of(part: Part) -> dict[str, Any]:
    return {"_target_": f"{part.make.__module__}.{part.make.__name__}", **part.settings}


def nested(value: Any, **offered: Any) -> Any:
    """Build a setting that is itself an object. No other goes through OmegaConf, which resolves `${...}` in text."""
    if not (isinstance(value, Mapping) and "_target_" in value):
        return value
    make = locate(value["_target_"], "_target_")
    wanted = {key: own for key, own in offered.items() if key in inspect.signature(make).parameters}
    return instantiate(value, _target_=make, _convert_="all", **wanted)


def refuse_unknown(make: Callable[..., Any], settings: Mapping[str, Any], group: str) -> None:
    """Refuse a setting that `make` does not take, since Hydra accepts any key after a `+`."""
    known: list[str] = []
    lineage = inspect.getmro(make)[:-1] if isinstance(make, type) else ()
    for function in [vars(base)["__init__"] for base in lineage if "__init__" in vars(base)] or [make]:
        parameters = inspect.signature(function).parameters.values()
        known += [p.name for p in parameters if p.name != "self" and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            for key in settings.keys() - known:
                raise UserError(f"{group}.{key} is not a setting of {make.__name__}. {suggest(key, known)}")
            return


@contextmanager
def blamed_on(group: str) -> Iterator[None]:
    """Report a constructor's refusal of its arguments as a fault in these settings."""
    try:
        yield
    except (ValueError, TypeError, MisconfigurationException) as error:
        raise UserError(f"The {group} settings were refused: {cause_of(error)}. See them with --cfg job.") from error


def is_outside(code: object) -> bool:
    return getattr(code, "__module__", "").partition(".")[0] not in TRUSTED_PACKAGES


def outside_name(*modules: nn.Module) -> str:
    """Name the first class in each module that comes from neither torch nor mlplab, if there is one."""
    firsts = (next((type(part).__name__ for part in module.modules() if is_outside(part)), "") for module in modules)
    return " or ".join(filter(None, firsts))


def cause_of(error: Exception) -> str:
    """Quote a library's message, and the last line of the user's own code that led to it."""
    frames = [
        (package, f" ({Path(frame.f_code.co_filename).name}, line {line})")
        for frame, line in traceback.walk_tb(error.__traceback__)
        if (package := frame.f_globals.get("__name__", "mlplab").partition(".")[0]) not in TRUSTED_PACKAGES
    ]
    own = [place for package, place in frames if package == frames[0][0]]
    return first_line(error).rstrip(".") + "".join(own[-1:])


def build(section: Component, group: str, **offered: Any) -> Any:
    with blamed_on(group):
        return part_of(section, group).build(**offered)
