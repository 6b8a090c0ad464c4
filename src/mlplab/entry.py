"""The Hydra entry point. Torch is imported only once the config has passed its checks."""

import os
import shlex
import sys
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from mlplab.config.arguments import for_hydra
from mlplab.config.composing import CONF, Request, checked, plain_errors, refuse_shadowed
from mlplab.config.resuming import resumed
from mlplab.errors import UserError, describe
from mlplab.interrupts import Interrupted
from mlplab.runs.folder import RunFolder
from mlplab.runs.record import Record
from mlplab.summary import print_summary, shown

_failures: list[RunFolder] = []


def run_hydra(arguments: list[str]) -> int:
    application = hydra.main(str(CONF), "config", version_base="1.3")(run_job)
    # With HYDRA_FULL_ERROR, Hydra hands errors on instead of printing them.
    command = [sys.argv[0], *for_hydra(arguments)]
    with patch.object(sys, "argv", command), patch.dict(os.environ, HYDRA_FULL_ERROR="1"), plain_errors():
        application()
    return int(bool(_failures))


def run_job(composed: DictConfig) -> None:
    settings = HydraConfig.get()
    folder = RunFolder(Path(settings.runtime.output_dir))
    if settings.mode == RunMode.MULTIRUN:
        _run_sweep_job(composed, folder)
        return
    try:
        folder, record = _train(composed, folder)
        if record.error:
            raise UserError(f"{record.error}\nRun folder: {shown(folder)}")
    except (UserError, OSError) as error:
        sys.exit(f"Error: {describe(error)}")  # Hydra would add lines of its own to an Exception
    finally:
        folder.remove_if_empty()
    print_summary(folder)


def _run_sweep_job(composed: DictConfig, folder: RunFolder) -> None:
    try:
        _, record = _train(composed, folder)
    except Exception as error:
        record = Record("failed", describe(error))
        if not folder.holds_run():
            folder.write_record(record)
    print(f"{shown(folder)}: {record.error or record.status}")
    if record.error:
        _failures.append(folder)


def _train(composed: DictConfig, folder: RunFolder) -> tuple[RunFolder, Record]:
    request = Request.of_job(HydraConfig.get())
    refuse_shadowed(request.config_dirs)
    config = checked(composed, HydraConfig.get().runtime.choices, request.overrides)
    if resume := config["resume"] is not None:
        config, folder = resumed(config, request.overrides)

    from mlplab.training.fit import fit
    from mlplab.training.jobs import Job, settle

    config, data = (config, None) if resume else settle(config, request)
    try:
        return folder, fit([Job(config, folder, resume, data)])[0]
    except Interrupted:
        if folder.holds_run():
            print(f"Interrupted. Continue with: resume={shlex.quote(shown(folder))}", file=sys.stderr)
        raise
