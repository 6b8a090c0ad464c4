"""Launchers that train jobs as stacks. The work is in `mlplab.sweeps`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

if TYPE_CHECKING:
    from mlplab.sweeps.engine import Engine


@dataclass
class StackedLauncher(Launcher):
    cores: int | None = None
    max_stack: int = 64

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        from mlplab.config.checks import validate
        from mlplab.config.schema import LauncherConfig
        from mlplab.sweeps.planning import Sweep

        validate(LauncherConfig, vars(self), "hydra.launcher.")
        self.sweep = Sweep.of(config, hydra_context)

    def engine(self) -> AbstractContextManager["Engine"]:
        from mlplab.sweeps.pool import local_pool

        return local_pool(self.cores)

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        from mlplab.sweeps.launching import launch

        return launch(self.sweep, job_overrides, initial_job_idx, self.engine, self.max_stack)


@dataclass
class RayLauncher(StackedLauncher):
    address: str | None = None

    def engine(self) -> AbstractContextManager["Engine"]:
        from mlplab.sweeps.ray_engine import ray_engine

        return ray_engine(self.address, self.cores)
