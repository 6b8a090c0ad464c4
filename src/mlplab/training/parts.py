"""From a section of the config to the object that it describes."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hydra.utils import get_object, instantiate

from mlplab.errors import UserError, suggest
from mlplab.nn.model import Part

# Keys that tell mlplab about an object, and are not arguments to it.
NOT_ARGUMENTS = {"loss": {"tasks"}, "head": {"task"}, "scheduler": {"interval", "early_stopping_from"}}


def locate(path: str, key: str) -> Callable[..., Any]:
    try:
        return get_object(path)
    except ImportError as error:
        cause = error.__cause__ or error
        raise UserError(
            f"{key} names {path}, which cannot be imported ({cause}). Install it, or set PYTHONPATH."
        ) from error


def part_of(section: Mapping[str, Any], group: str) -> Part:
    make = locate(section["_target_"], f"{group}._target_")
    settings = {key: value for key, value in section.items() if key not in {"_target_", *NOT_ARGUMENTS.get(group, ())}}
    refuse_unknown(make, settings, group)
    return Part(make, {key: nested(value) for key, value in settings.items()})


def nested(value: Any) -> Any:
    """Only a setting that is itself an object goes back through OmegaConf, which would resolve `${...}` in text."""
    return instantiate(value, _convert_="all") if isinstance(value, Mapping) and "_target_" in value else value


def refuse_unknown(make: Callable[..., Any], settings: Mapping[str, Any], group: str) -> None:
    """Hydra accepts any key after a `+`."""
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
    """A constructor that rejects its arguments is reporting a fault in the config."""
    try:
        yield
    except (ValueError, TypeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UserError(f"The {group} settings were refused: {cause}. See them with --cfg job.") from error


def build(section: Mapping[str, Any], group: str, **on_offer: Any) -> Any:
    with blamed_on(group):
        return part_of(section, group).build(**on_offer)
