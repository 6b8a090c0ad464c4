"""The sweeper, which ends with the table of results. The work is in `mlplab.sweeps`."""

from collections.abc import Mapping
from dataclasses import dataclass

from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


@dataclass
class ComparingSweeper(Sweeper):
    params: Mapping[str, str] | None = None

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        from mlplab.sweeps.planning import Sweep

        self.sweep_spec = Sweep.of(config, hydra_context)
        self.job_launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments: list[str]) -> None:
        from mlplab.sweeps.grid import run_grid
        from mlplab.sweeps.restarting import earlier_defaults
        from mlplab.sweeps.search import run_search

        from_file = [f"{key}={values}" for key, values in (self.params or {}).items()]
        run = run_search if "search" in self.sweep_spec.config else run_grid
        run(self.sweep_spec, [*earlier_defaults(self.sweep_spec.folder), *from_file, *arguments], self.job_launcher)
