"""A composed config into which plain values are written, at a hundredth of the cost of composing it again."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from hydra.core.override_parser.overrides_parser import OverridesParser

from mlplab.config.arguments import key_of
from mlplab.runs.settings import Settings

PLAIN_VALUE = re.compile(r"(seed|folds|(?!hydra\.)\w+(\.\w+)+)=[^{?]*")  # no group, dict, interpolation or `???`
REFERENCE = re.compile(r"\$\{(\w[\w.]*)\}")


def separate_values(overrides: Sequence[str]) -> tuple[tuple[str, ...], dict[str, Any]]:
    """Separate the overrides that only Hydra can apply from the plain values, which are returned by key."""
    keys = list(map(key_of, overrides))
    order_matters = len(set(keys)) < len(keys) or any(o.startswith("~") or "={" in o for o in overrides)
    plain = [
        o for o in overrides if not order_matters and PLAIN_VALUE.fullmatch(o) and not _parsed(o).is_sweep_override()
    ]
    return tuple(o for o in overrides if o not in plain), {key_of(o): _parsed(o).value() for o in plain}


@lru_cache(maxsize=4096)
def _parsed(override: str) -> Any:
    return OverridesParser.create().parse_overrides([override])[0]


@dataclass(frozen=True)
class Template:
    config: Settings | None  # None where no value can be written in
    referred_to: tuple[str, ...] = ()  # by interpolations, which have been resolved already

    @classmethod
    def of(cls, resolved: Settings, unresolved: object) -> Self:
        text = repr(unresolved)
        references = tuple(REFERENCE.findall(text))
        return cls(resolved if len(references) == text.count("${") else None, references)

    def filled(self, values: Mapping[str, Any]) -> Settings | None:
        """Return what Hydra would compose with these values, or None if only Hydra can tell."""
        config = copy.deepcopy(self.config)
        for key, value in values.items():
            *parents, name = key.split(".")
            section: Any = config
            for parent in parents:
                section = section.get(parent) if isinstance(section, dict) else None
            replaceable = isinstance(section, dict) and name in section and not isinstance(section[name], dict)
            if not replaceable or parents[:1] == ["groups"] or any(_overlap(key, other) for other in self.referred_to):
                return None
            section[name] = copy.deepcopy(value)
        return config


def _overlap(key: str, other: str) -> bool:
    return all(mine == theirs for mine, theirs in zip(key.split("."), other.split("."), strict=False))
