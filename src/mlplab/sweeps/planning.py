"""From the overrides of each job to its checked config and its folder, before torch is imported."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from mlplab.config.arguments import key_of, quoted
from mlplab.config.checks import NULL, Rule, whole
from mlplab.config.composing import Request, refuse_shadowed
from mlplab.errors import UserError
from mlplab.runs.folder import Config, RunFolder
from mlplab.runs.settings import flatten
from mlplab.tables.schema import Schema


@dataclass(frozen=True)
class Size:
    """What scheduling needs to know about a job, measured once its rows are loaded."""

    split_rows: tuple[tuple[int, int], ...]  # training and validation rows, for each fold
    features: int
    parameters: int  # of one network
    batch_size: int
    data_bytes: int
    accelerator: str  # as trainer.accelerator, but "cpu" where there is no other
    schema: Schema | None = None  # jobs in one stack share their rows


@dataclass
class Plan:
    """One job of a sweep."""

    overrides: tuple[str, ...]
    request: Request
    folder: RunFolder
    config: Config  # empty if it was refused
    source: Config  # the dataset's settings before the rows had their say
    error: str | None = None
    data_hash: str | None = None
    size: Size | None = None


@dataclass(frozen=True)
class Sweep:
    config: DictConfig  # Hydra's, for the sweep as a whole
    loader: Any
    request: Request
    folder: RunFolder

    @classmethod
    def of(cls, config: DictConfig, context: HydraContext) -> Self:
        request = Request.of_job(config.hydra)
        refuse_shadowed(request.config_dirs)
        if "resume" in map(key_of, request.overrides):
            raise UserError("resume continues one run, and not with -m. Repeat the sweep with hydra.sweep.dir=FOLDER.")
        if "search" in config and (sweeper := config.hydra.runtime.choices["hydra/sweeper"]) != "mlplab":
            raise UserError(f"search=optuna cannot run under hydra/sweeper={sweeper}. Drop one of them.")
        if config.hydra.job.chdir:
            raise UserError("hydra.job.chdir=true does not work in a sweep, whose jobs share a process. Leave it out.")
        if any(key_of(override) == "hydra.run.dir" for override in config.hydra.overrides.hydra):
            raise UserError("hydra.run.dir is for a single run. Give a sweep its folder with hydra.sweep.dir.")
        return cls(config, context.config_loader, request, RunFolder(Path(config.hydra.sweep.dir).absolute()))

    @cached_property
    def launcher(self) -> str:
        return self.config.hydra.runtime.choices["hydra/launcher"]

    @cached_property
    def numbers_its_jobs(self) -> bool:
        return str(self.config.hydra.sweep._get_node("subdir")) == "${hydra.job.num}"

    @property
    def study_file(self) -> Path:
        return self.folder.path / "search.db"

    def parse(self, arguments: Sequence[str]) -> list[Override]:
        return OverridesParser.create(config_loader=self.loader).parse_overrides(list(arguments))

    def plan(self, batch: Sequence[Sequence[str]], first: int = 0) -> list[Plan]:
        plans = []
        for number, overrides in enumerate(map(tuple, batch), first):
            path = self.folder_of(overrides, number).path
            own = (f"hydra.job.num={number}", f"hydra.job.id={number}", f"hydra.runtime.output_dir={quoted(str(path))}")
            request = replace(self.request, overrides=overrides, job_overrides=own)
            try:
                config = request.compose()
            except UserError as error:
                plans.append(Plan(overrides, request, RunFolder(path), {}, {}, str(error)))
            else:
                _refuse_several_processes(config, self.launcher)
                plans.append(Plan(overrides, request, RunFolder(path), config, config["dataset"]))
        if len({plan.folder for plan in plans}) < len(plans):
            raise UserError("hydra.sweep.subdir gives several jobs one folder. Put ${hydra.job.num} in it.")
        return plans

    def folder_of(self, overrides: Sequence[str], number: int) -> RunFolder:
        if self.numbers_its_jobs:
            return RunFolder(self.folder.path / str(number))
        config = self.loader.load_sweep_config(self.config, list(overrides))
        config.hydra.job.id = config.hydra.job.num = number
        return RunFolder(self.folder.path / str(config.hydra.sweep.subdir))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second sweep out of the folder, and leaves no folder behind a sweep that was refused."""
        if self.folder.holds_run():
            raise UserError(f"{self.folder.path} holds a single run. Choose another hydra.sweep.dir.")
        try:
            with self.folder.locked():
                yield
        finally:
            self.folder.remove_if_empty()


def _refuse_several_processes(config: Config, launcher: str) -> None:
    trainer = config["trainer"]
    devices = trainer["devices"]
    if launcher != "basic" and (len(devices) if isinstance(devices, list) else devices) != 1:
        raise UserError(
            f"trainer=ddp (trainer.devices={devices}) cannot run under hydra/launcher={launcher}, which shares out "
            "the devices itself. Drop it, or add hydra/launcher=basic to run the jobs in turn."
        )


def refuse_if_none_can_run(plans: Sequence[Plan]) -> None:
    """A fault that every job shares lies in the command."""
    if all(plan.error for plan in plans):
        raise UserError(plans[0].error)


def check_launcher(config: DictConfig) -> None:
    check_settings(config, {"hydra.launcher.cores": whole(1) | NULL, "hydra.launcher.max_stack": whole(1)})


def check_settings(config: DictConfig, rules: dict[str, Rule]) -> None:
    for key, rule in rules.items():
        if not rule.holds(value := OmegaConf.select(config, key)):
            raise UserError(f"{key}={value} is not allowed. Use {rule.wanted}.")


def alike_but_for(config: Config, *ignored: str) -> str:
    """Equal for configs that differ only in these keys or sections."""
    prefixes = tuple(f"{key}." for key in ignored)
    return json.dumps({k: v for k, v in flatten(config).items() if not f"{k}.".startswith(prefixes)}, sort_keys=True)
