"""From overrides to a plain, checked config."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, cast
from unittest.mock import patch

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from mlplab.config.arguments import key_of, quoted
from mlplab.config.checks import check
from mlplab.config.explaining import explain
from mlplab.config.template import Template, split_overrides
from mlplab.errors import UserError
from mlplab.runs.folder import Config

_PACKAGE = Path(__file__).parent.parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent.parent / "conf"  # a wheel, or a clone


@dataclass(frozen=True)
class Request:
    """What the user asked for: enough to compose the config again, in any process."""

    overrides: tuple[str, ...] = ()
    config_dirs: tuple[str, ...] = ()
    config_name: str = "config"
    packages: tuple[str, ...] = ()  # further places to find options, as pkg://name
    job_overrides: tuple[str, ...] = ()  # what `${hydra:...}` may ask about this job
    stored: bool = False  # a run's own config.yaml, in which the rows have had their say and no group can be chosen
    # Requests that are made from one another share this, so a sweep composes once for each choice of groups.
    templates: dict[tuple[str, ...], Template] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of_job(cls, hydra_config: Any) -> Self:
        sources = [source for source in hydra_config.runtime.config_sources if source.provider != "main"]
        folders = tuple(s.path for s in sources if s.schema == "file")
        packages = tuple(f"pkg://{s.path}" for s in sources if s.schema == "pkg" and "searchpath" in s.provider)
        overrides = cast(list[str], OmegaConf.to_container(hydra_config.overrides.task))
        stored = "task" not in hydra_config.runtime.choices
        return cls(tuple(overrides), folders, hydra_config.job.config_name, packages, stored=stored)

    def over(self, implied: Sequence[str]) -> Self:
        """With `implied` beneath the user's own overrides."""
        typed = set(map(key_of, self.overrides))
        return replace(self, overrides=(*(o for o in implied if key_of(o) not in typed), *self.overrides))

    def compose(self) -> Config:
        with plain_errors():
            structure, values = split_overrides(self.overrides)
            if structure not in self.templates:
                self.templates[structure] = self._template(structure)
            config = self.templates[structure].filled(values)
            if config is None:
                with self._composed([*self.overrides, *self.job_overrides]) as composed:
                    config = _resolved(composed, composed.hydra.runtime.choices)
        check(config, self.overrides)
        return config

    def run_dir(self) -> Path:
        with plain_errors(), self._composed(self.overrides) as composed:
            return Path(composed.hydra.run.dir).absolute()

    def _template(self, structure: Sequence[str]) -> Template:
        with suppress(HydraException, OmegaConfBaseException), self._composed(structure) as composed:
            unresolved = OmegaConf.to_container(_without_hydra(composed))
            return Template.of(_resolved(composed, composed.hydra.runtime.choices), unresolved)
        return Template(None)  # the values may supply what is missing

    @contextmanager
    def _composed(self, overrides: Sequence[str]) -> Iterator[DictConfig]:
        if places := [*(f"file://{path}" for path in self.config_dirs), *self.packages]:
            overrides = [*overrides, f"hydra.searchpath=[{','.join(map(quoted, places))}]"]
        running, current = GlobalHydra.instance().is_initialized(), HydraConfig.instance()
        with nullcontext() if running else hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            composed = hydra.compose(self.config_name, list(overrides), return_hydra_config=True)
        with nullcontext() if current.cfg else patch.object(current, "cfg", composed):
            yield composed


def checked(composed: DictConfig, choices: Any, overrides: Sequence[str]) -> Config:
    config = _resolved(composed, choices)
    check(config, overrides)
    return config


def _without_hydra(composed: DictConfig) -> DictConfig:
    return OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])


def _resolved(composed: DictConfig, choices: Any) -> Config:
    """After this nothing passes through OmegaConf, so text from users' files is never resolved."""
    config = cast(Config, OmegaConf.to_container(_without_hydra(composed), resolve=True, throw_on_missing=True))
    # The options chosen name a run better than their contents do.
    config.setdefault("groups", {k: v for k, v in choices.items() if v and not k.startswith("hydra")})
    return config


def refuse_shadowed(config_dirs: Sequence[str]) -> None:
    """Hydra would silently prefer the built-in file."""
    for folder in map(Path, config_dirs):
        for file in folder.glob("*/**/*.yaml"):
            if (CONF / file.relative_to(folder)).exists() and folder.resolve() != CONF.resolve():
                raise UserError(f"{file} has the name of a built-in option, and would be ignored. Rename it.")


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise UserError(explain(error, CONF)) from error
