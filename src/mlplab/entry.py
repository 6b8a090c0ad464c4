"""The Hydra entry point."""

import os
import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from mlplab.config.arguments import for_hydra
from mlplab.config.composing import CONF, Request, checked, plain_errors
from mlplab.errors import UserError, describe
from mlplab.runs.folder import RunFolder
from mlplab.single_run import train_run
from mlplab.summary import print_summary


def run_hydra(arguments: list[str]) -> int:
    application = hydra.main(str(CONF), "config", version_base="1.3")(run_job)
    # Hydra's parser refuses overrides on both sides of a flag.
    command = [sys.argv[0], *sorted(for_hydra(arguments), key=_is_override, reverse=True)]
    # With HYDRA_FULL_ERROR, Hydra hands errors on instead of printing them.
    with patch.object(sys, "argv", command), patch.dict(os.environ, HYDRA_FULL_ERROR="1"), plain_errors():
        application()
    return 0


def _is_override(argument: str) -> bool:
    return not argument.startswith("-") and ("=" in argument or (argument.startswith("~") and "/" not in argument[:2]))


def run_job(composed: DictConfig) -> float | None:
    """The default launcher does not come here: it trains its jobs as stacks, in `mlplab.sweeps.launching`."""
    settings = HydraConfig.get()
    request, folder = Request.of_job(settings), RunFolder(Path(settings.runtime.output_dir))
    check = partial(checked, composed, settings.runtime.choices, request.overrides)
    if settings.mode == RunMode.MULTIRUN:
        from mlplab.sweeps.job import run_sweep_job

        return run_sweep_job(check, request, folder)
    try:
        with plain_errors():
            config = check()
        trained, _, data = train_run(config, request, folder, say=partial(print, end="\n\n", flush=True))
    except (UserError, OSError) as error:
        sys.exit(f"Error: {describe(error)}")  # Hydra would add lines of its own to an Exception
    finally:
        folder.remove_if_empty()
    print_summary(trained, data)
    return None
