"""From overrides to the typed config."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, cast

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from mlplab.config.arguments import key_of, quoted
from mlplab.config.checks import parse_config
from mlplab.config.explaining import explain
from mlplab.config.schema import Config
from mlplab.config.template import Template, separate_values
from mlplab.errors import UserError
from mlplab.runs.migrations import migrate_settings
from mlplab.runs.settings import Settings

_PACKAGE = Path(__file__).parent.parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent.parent / "conf"  # a wheel, or a clone


@dataclass(frozen=True)
class CommandLine:
    """The overrides and config folders of a run: enough to compose the config again, in any process."""

    overrides: tuple[str, ...] = ()
    config_dirs: tuple[str, ...] = ()
    config_name: str = "config"
    packages: tuple[str, ...] = ()  # further places to find options, as pkg://name
    job_overrides: tuple[str, ...] = ()  # what `${hydra:...}` may ask about this job
    stored: bool = False  # a run's own config.yaml, in which nothing is left to infer and no group can be chosen
    config_path: str | None = None  # the folder of the main config, unless it is the built-in one
    # Command lines that are made from one another share this, so a sweep composes once for each choice of groups.
    templates: dict[tuple[str, ...], Template] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of_job(cls, hydra_config: Any) -> Self:
        sources = [source for source in hydra_config.runtime.config_sources if source.provider != "main"]
        folders = tuple(s.path for s in sources if s.schema == "file")
        packages = tuple(f"pkg://{s.path}" for s in sources if s.schema == "pkg" and "searchpath" in s.provider)
        overrides = cast(list[str], OmegaConf.to_container(hydra_config.overrides.task))
        stored = "task" not in hydra_config.runtime.choices
        main = next(source.path for source in hydra_config.runtime.config_sources if source.provider == "main")
        own = None if Path(main) == CONF else main
        return cls(tuple(overrides), folders, hydra_config.job.config_name, packages, stored=stored, config_path=own)

    def config_arguments(self) -> list[str]:
        """Return the arguments that make another command find the same config files."""
        flags = {"path": self.config_path, "dir": next(iter(self.config_dirs), None)}
        if self.config_name != "config":
            flags["name"] = self.config_name
        arguments = [f"--config-{flag}={value}" for flag, value in flags.items() if value]
        return [*arguments, *_search_path(self.config_dirs[1:], self.packages)]  # Hydra takes one --config-dir

    def with_defaults(self, defaults: Sequence[str]) -> Self:
        """Add overrides for the keys that the user has not set, but none within an option that the user replaced."""
        typed = set(map(key_of, self.overrides))
        replaced = tuple(f"{key_of(o)}." for o in defaults if key_of(o) in typed and o not in self.overrides)
        kept = (o for o in defaults if key_of(o) not in typed and not key_of(o).startswith(replaced))
        return replace(self, overrides=(*kept, *self.overrides))

    def compose(self) -> Config:
        with plain_errors():
            structure, values = separate_values(self.overrides)
            if structure not in self.templates:
                self.templates[structure] = self._template(structure)
            settings = self.templates[structure].filled(values)
            if settings is None:
                with self._composed([*self.overrides, *self.job_overrides]) as composed:
                    settings = _resolved(composed, composed.hydra.runtime.choices)
        return parse_config(settings, self.overrides)

    def run_dir(self) -> Path:
        typed = [override for override in self.overrides if key_of(override) == "hydra.run.dir"]
        if typed and (plain := re.fullmatch(r"hydra\.run\.dir='([^'$\\]+)'", typed[-1])):  # saves composing
            return Path(plain[1]).absolute()
        with plain_errors(), self._composed(self.overrides) as composed:
            return Path(composed.hydra.run.dir).absolute()

    def _template(self, structure: Sequence[str]) -> Template:
        with suppress(HydraException, OmegaConfBaseException), self._composed(structure) as composed:
            unresolved = OmegaConf.to_container(_without_hydra(composed))
            return Template.of(_resolved(composed, composed.hydra.runtime.choices), unresolved)
        return Template(None)  # the values may supply what is missing

    @contextmanager
    def _composed(self, overrides: Sequence[str]) -> Iterator[DictConfig]:
        overrides = [*overrides, *_search_path(self.config_dirs, self.packages)]
        running, current = GlobalHydra.instance().is_initialized(), HydraConfig.instance()
        with nullcontext() if running else hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            composed = hydra.compose(self.config_name, list(overrides), return_hydra_config=True)
        before = current.cfg
        current.cfg = before or cast(Any, composed)  # `${hydra:...}` looks here
        try:
            yield composed
        finally:
            current.cfg = before


def _search_path(folders: Sequence[str], packages: Sequence[str]) -> list[str]:
    places = [*(f"file://{path}" for path in folders), *packages]
    return [f"hydra.searchpath=[{','.join(map(quoted, places))}]"] if places else []


def checked(composed: DictConfig, choices: Any, overrides: Sequence[str]) -> Config:
    return parse_config(_resolved(composed, choices), overrides)


def _without_hydra(composed: DictConfig) -> DictConfig:
    return OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])


def _resolved(composed: DictConfig, choices: Any) -> Settings:
    """Resolve the interpolations. Nothing passes through OmegaConf after this, so text from users' files stays text."""
    settings = cast(Settings, OmegaConf.to_container(_without_hydra(composed), resolve=True, throw_on_missing=True))
    if "groups" in settings:  # a run's own config.yaml
        return migrate_settings(settings)
    # The options chosen name a run better than their contents do.
    return settings | {"groups": {k: v for k, v in choices.items() if v and not k.startswith("hydra")}}


def refuse_shadowed(config_dirs: Sequence[str]) -> None:
    """Refuse a file with the name of a built-in option, which Hydra would silently prefer."""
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
    except ValueError as error:
        if "Config group override" not in str(error):
            raise
        raise UserError(
            "A config group takes the name of an option. To turn one off, use none: logger=none."
        ) from error
