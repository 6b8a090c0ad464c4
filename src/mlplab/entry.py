"""The Hydra entry point."""

import os
import sys
from functools import partial
from pathlib import Path

import hydra
import psutil
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from mlplab.config.arguments import hydra_arguments
from mlplab.config.composing import CONF, CommandLine, checked, plain_errors
from mlplab.errors import UserError, describe
from mlplab.runs.folder import RunFolder
from mlplab.single_run import train_run
from mlplab.summary import print_summary


def run_hydra(arguments: list[str]) -> int:
    application = hydra.main(str(CONF), "config", version_base="1.3")(run_job)
    sys.argv[1:] = hydra_arguments(arguments)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then hands errors on instead of printing them
    with plain_errors():
        application()
    return 0


def run_job(composed: DictConfig) -> float | None:
    """Train one config. The default launcher does not come here: it trains stacks, in `mlplab.sweeps.launching`."""
    settings = HydraConfig.get()
    command_line, folder = CommandLine.of_job(settings), RunFolder(Path(settings.runtime.output_dir))
    check = partial(checked, composed, settings.runtime.choices, command_line.overrides)
    if settings.mode == RunMode.MULTIRUN:
        from mlplab.sweeps.job import run_sweep_job

        return run_sweep_job(check, command_line, folder)
    try:
        with plain_errors():
            config = check()
        trained, _, data = train_run(config, command_line, folder, started=psutil.Process().create_time())
    except (UserError, OSError) as error:
        sys.exit(f"Error: {describe(error)}")  # Hydra would add lines of its own to an Exception
    finally:
        folder.remove_if_empty()
    print_summary(trained, data)
    return None
