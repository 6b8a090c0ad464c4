"""One run, new or resumed. Torch is imported only once the config has passed its checks."""

import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mlplab.config.arguments import for_hydra
from mlplab.config.composing import Request, refuse_shadowed
from mlplab.config.resuming import resumed
from mlplab.errors import UserError, describe
from mlplab.interrupts import Interrupted
from mlplab.runs.folder import Config, RunFolder
from mlplab.runs.record import Record
from mlplab.summary import shown

if TYPE_CHECKING:
    from mlplab.data.base import DataModule

Trained = tuple[RunFolder, Record, "DataModule | None"]


def train_from(arguments: Sequence[str], config_dirs: Sequence[str] = ()) -> Trained:
    """For callers in Python: `arguments` are overrides as on the command line."""
    request = Request(tuple(for_hydra(arguments)), tuple(str(Path(path).absolute()) for path in config_dirs))
    folder = RunFolder(request.run_dir())
    request = replace(request, overrides=tuple(o for o in request.overrides if not o.startswith("hydra.run.dir=")))
    return train_run(request.compose(), request, folder)


def train_run(
    config: Config, request: Request, folder: RunFolder, say: Callable[[str], object] = lambda text: None
) -> Trained:
    refuse_shadowed(request.config_dirs)
    if "search" in config:
        raise UserError(f"search={config['groups'].get('search')} trains many runs. Add -m.")
    if resume := config["resume"] is not None:
        config, folder = resumed(config, request.overrides)

    from mlplab.training.fit import fit
    from mlplab.training.jobs import Job, settle

    try:
        config, data = (config, None) if resume else settle(config, request)
        if data and (description := data.description()):
            say(description)
        (record,) = fit([Job(config, folder, resume, data)])
    except Interrupted:
        if folder.holds_run():
            print(f"Interrupted. Continue with: resume={shlex.quote(shown(folder))}", file=sys.stderr)
        raise
    except OSError as error:
        if folder.holds_run() and not resume:
            raise UserError(f"{describe(error)}\nContinue with: resume={shlex.quote(shown(folder))}") from error
        raise
    finally:
        folder.remove_if_empty()
    if record.error:
        raise UserError(f"{record.error}\nRun folder: {shown(folder)}")
    return folder, record, data
