"""The command line, adjusted so that Hydra's grammar takes paths and column names as they were typed."""

import re
from collections.abc import Sequence
from pathlib import Path

from hydra._internal.utils import get_args_parser
from hydra.core.override_parser.types import Quote, QuotedString

from mlplab.config.inheriting import inherited
from mlplab.errors import UserError
from mlplab.runs.settings import FILE_KEYS

FOLDER_KEYS = {"hydra.run.dir", "hydra.sweep.dir"}  # these may hold interpolations
PATH_KEYS = {"resume", "init_from", *FILE_KEYS, *FOLDER_KEYS}
NAME_KEYS = {
    *(
        "dataset.target",
        "dataset.drop",
        "dataset.group",
        "dataset.time",
        "dataset.weight",
        "dataset.exposure",
        "dataset.known",
    ),
    *("dataset.numbers", "dataset.categories", "dataset.booleans", "dataset.dates", "dataset.texts"),
}
TEXT_KEYS = {
    "dataset.positive",
    "dataset.separator",
    "dataset.decimal",
    "dataset.date_format",
    "dataset.sheet",
    "dataset.encoding",
}
OVERRIDE = re.compile(r"(\+{0,2})([\w.]+)=(.*)", re.DOTALL)
HOW_TO_SET = "Settings are written KEY=VALUE, without dashes or spaces, such as optimizer.lr=0.1."


def hydra_arguments(arguments: Sequence[str]) -> list[str]:
    """Prepare a whole command line for Hydra's parser, which takes overrides on one side of the flags only."""
    options, unknown = get_args_parser().parse_known_intermixed_args(arguments)
    for argument in unknown:  # Hydra would print its whole usage
        raise UserError(f"There is no option {argument}. {HOW_TO_SET}")
    flags = list(arguments)
    for override in options.overrides:
        flags.remove(override)
    return [*hydra_overrides(options.overrides, options.multirun), *flags]


def hydra_overrides(overrides: Sequence[str], sweeping: bool = False) -> list[str]:
    adjusted = [_adjust(override, sweeping) for override in overrides]
    if value_of("resume", overrides) not in (None, "null") and not sweeping:
        # The run's own dataset has these keys, which the default one lacks.
        adjusted = [f"++{o.lstrip('+')}" if o.lstrip("+").partition("=")[0] in FILE_KEYS else o for o in adjusted]
        adjusted.append("hydra.run.dir=.")  # or Hydra would make a new folder beside the resumed one
    elif (run := value_of("init_from", overrides)) not in (None, "null"):
        typed, run = set(map(key_of, overrides)), str(run).strip("'\"")
        settings = inherited(run.partition(",")[0] if sweeping else run, typed, value_of("dataset", overrides))
        adjusted[:0] = (f"++{key}={_spelled(own)}" if "." in key else f"{key}={own}" for key, own in settings.items())
    return adjusted


def _spelled(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    return quoted(value) if isinstance(value, str) else str(value)


def value_of(key: str, overrides: Sequence[str]) -> str | None:
    matches = (OVERRIDE.fullmatch(override) for override in reversed(overrides))
    return next((match[3] for match in matches if match and match[2] == key), None)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(text: str) -> str:
    """Quote `text` as the value of an override, with nothing in it resolved or converted."""
    return QuotedString(re.sub(r"(\\*)\$\{", r"\1\1\\${", text), Quote.single).with_quotes()


def _adjust(argument: str, sweeping: bool) -> str:
    if not (match := OVERRIDE.fullmatch(argument)):
        return argument
    plus, key, value = match.groups()
    if plus and key.startswith("trainer."):
        plus = "++"  # a flag passes through whether or not the group lists it
    if key in PATH_KEYS | NAME_KEYS | TEXT_KEYS:
        is_swept = sweeping and key not in FOLDER_KEYS and not _is_list(value) and not _is_quoted(value)
        value = ",".join(_as_typed(key, part) for part in (value.split(",") if is_swept and value != "," else [value]))
    return f"{plus}{key}={value}"


def _as_typed(key: str, value: str) -> str:
    if _is_quoted(value) or (key not in NAME_KEYS and value == "null"):
        return value
    if key in NAME_KEYS and _is_list(value):
        names = re.findall(r"""\s*('[^']*'|"[^"]*"|[^,]+?)\s*(?:,|$)""", value[1:-1])
        return f"[{','.join(name if _is_quoted(name) else quoted(name) for name in names)}]"
    if key in PATH_KEYS and value.startswith("~"):
        value = str(Path(value).expanduser())
    if key in (*FILE_KEYS, "init_from") and value:
        value = str(Path(value).absolute())  # so that the stored config works from any folder
    return QuotedString(value, Quote.single).with_quotes() if key in FOLDER_KEYS else quoted(value)


def _is_list(value: str) -> bool:
    return value.startswith("[") and value.endswith("]")


def _is_quoted(value: str) -> bool:
    return len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
