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
from omegaconf import DictConfig

from mlplab.config.arguments import key_of, quoted
from mlplab.config.composing import CommandLine, refuse_shadowed
from mlplab.config.schema import Config, Section
from mlplab.errors import UserError
from mlplab.runs.folder import RunFolder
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
class PlannedJob:
    overrides: tuple[str, ...]
    command_line: CommandLine
    folder: RunFolder
    composed: Config | None  # before anything was inferred from the data; None if it was refused
    error: str | None = None
    data_hash: str | None = None
    size: Size | None = None
    inferred: Config | None = None

    @property
    def config(self) -> Config:
        config = self.inferred or self.composed
        assert config, "a refused job has no config"
        return config


@dataclass(frozen=True)
class Sweep:
    config: DictConfig  # Hydra's, for the sweep as a whole
    loader: Any
    command_line: CommandLine
    folder: RunFolder

    @classmethod
    def of(cls, config: DictConfig, context: HydraContext) -> Self:
        command_line = CommandLine.of_job(config.hydra)
        refuse_shadowed(command_line.config_dirs)
        if "resume" in map(key_of, command_line.overrides):
            raise UserError("resume continues one run, and not with -m. Repeat the sweep with hydra.sweep.dir=FOLDER.")
        if "search" in config and (sweeper := config.hydra.runtime.choices["hydra/sweeper"]) != "mlplab":
            raise UserError(f"search=optuna cannot run under hydra/sweeper={sweeper}. Drop one of them.")
        if config.hydra.job.chdir:
            raise UserError("hydra.job.chdir=true does not work in a sweep, whose jobs share a process. Leave it out.")
        if any(key_of(override) == "hydra.run.dir" for override in config.hydra.overrides.hydra):
            raise UserError("hydra.run.dir is for a single run. Give a sweep its folder with hydra.sweep.dir.")
        return cls(config, context.config_loader, command_line, RunFolder(Path(config.hydra.sweep.dir).absolute()))

    @cached_property
    def launcher(self) -> str:
        return self.config.hydra.runtime.choices["hydra/launcher"]

    @cached_property
    def has_numbered_folders(self) -> bool:
        return str(self.config.hydra.sweep._get_node("subdir")) == "${hydra.job.num}"

    @property
    def study_file(self) -> Path:
        return self.folder.path / "search.db"

    def parse(self, arguments: Sequence[str]) -> list[Override]:
        return OverridesParser.create(config_loader=self.loader).parse_overrides(list(arguments))

    def plan(self, batch: Sequence[Sequence[str]], first: int = 0) -> list[PlannedJob]:
        jobs = []
        for number, overrides in enumerate(map(tuple, batch), first):
            path = self.folder_of(overrides, number).path
            job = (f"hydra.job.num={number}", f"hydra.job.id={number}", f"hydra.runtime.output_dir={quoted(str(path))}")
            command_line = replace(self.command_line, overrides=overrides, job_overrides=job)
            try:
                config = command_line.compose()
            except UserError as error:
                jobs.append(PlannedJob(overrides, command_line, RunFolder(path), None, str(error)))
            else:
                _refuse_several_processes(config, self.launcher)
                if config.budget:
                    raise UserError("budget is for one run, which has the machine to itself. Drop it, or drop -m.")
                jobs.append(PlannedJob(overrides, command_line, RunFolder(path), config))
        if len({job.folder for job in jobs}) < len(jobs):
            raise UserError("hydra.sweep.subdir gives several jobs one folder. Put ${hydra.job.num} in it.")
        return jobs

    def folder_of(self, overrides: Sequence[str], number: int) -> RunFolder:
        if self.has_numbered_folders:
            return RunFolder(self.folder.path / str(number))
        config = self.loader.load_sweep_config(self.config, list(overrides))
        config.hydra.job.id = config.hydra.job.num = number
        return RunFolder(self.folder.path / str(config.hydra.sweep.subdir))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the folder against a second sweep, and remove it at the end if it is empty."""
        if self.folder.holds_run():
            raise UserError(f"{self.folder.path} holds a single run. Choose another hydra.sweep.dir.")
        try:
            with self.folder.locked():
                yield
        finally:
            self.folder.remove_if_empty()


def _refuse_several_processes(config: Config, launcher: str) -> None:
    devices = config.trainer.devices
    if launcher != "basic" and not config.trainer.on_one_device:
        raise UserError(
            f"trainer=ddp (trainer.devices={devices}) cannot run under hydra/launcher={launcher}, which shares out "
            "the devices itself. Drop it, or add hydra/launcher=basic to run the jobs in turn."
        )


def refuse_if_none_can_run(jobs: Sequence[PlannedJob]) -> None:
    """Refuse the whole command if every job has an error."""
    if all(job.error for job in jobs):
        raise UserError(jobs[0].error)


def key_without(section: Section, *ignored: str) -> str:
    """Return a key that is equal for configs that differ only in these settings or sections."""
    prefixes, settings = tuple(f"{key}." for key in ignored), flatten(section.to_dict())
    return json.dumps({k: v for k, v in settings.items() if not f"{k}.".startswith(prefixes)}, sort_keys=True)
