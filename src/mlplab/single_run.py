"""One run, new or resumed. Torch is imported only once the config has passed its checks."""

import shlex
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mlplab.config.arguments import hydra_overrides
from mlplab.config.composing import CommandLine, refuse_shadowed
from mlplab.config.resuming import named_files, resumed
from mlplab.config.schema import Config
from mlplab.errors import UserError, describe
from mlplab.interrupts import Interrupted
from mlplab.runs.folder import RunFolder
from mlplab.runs.result import RunResult
from mlplab.runs.settings import FILE_KEYS
from mlplab.summary import shown

if TYPE_CHECKING:
    from mlplab.data.base import DataModule

Trained = tuple[RunFolder, RunResult, "DataModule | None"]


def train_from(arguments: Sequence[str], config_dirs: Sequence[str], verbose: bool) -> Trained:
    """Train from overrides as on the command line, for callers in Python."""
    command_line = CommandLine(
        tuple(hydra_overrides(arguments)), tuple(str(Path(path).absolute()) for path in config_dirs)
    )
    folder = RunFolder(command_line.run_dir())
    command_line = replace(
        command_line, overrides=tuple(o for o in command_line.overrides if not o.startswith("hydra.run.dir="))
    )
    return train_run(command_line.compose(), command_line, folder, verbose)


def train_run(
    config: Config, command_line: CommandLine, folder: RunFolder, verbose: bool = True, started: float | None = None
) -> Trained:
    def say(text: str) -> None:
        if verbose:
            print(text, end="\n\n", flush=True)

    started = started or time.time()
    refuse_shadowed(command_line.config_dirs)
    if config.search:
        raise UserError(f"search={config.groups.get('search')} trains many runs. Add -m.")
    named = named_files(config, command_line.overrides)
    if resume := config.resume is not None:
        config, folder = resumed(config, command_line.overrides)

    from mlplab.training.build import infer_config
    from mlplab.training.data_files import find_data_files
    from mlplab.training.job import Job
    from mlplab.training.train import train

    if resume or (command_line.stored and command_line.config_path):
        source = folder if resume else RunFolder(Path(command_line.config_path or ""))
        config = find_data_files(config, source, named, {key: f"{key}=FILE" for key in FILE_KEYS}, say)
    try:
        config, data = (config, None) if resume else infer_config(config, command_line)
        if data and (description := data.description()):
            say(description)
        (result,) = train([Job(config, folder, resume, data, command_line.overrides, started)], say=say)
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
    if result.error:
        raise UserError(f"{result.error}\nRun folder: {shown(folder)}")
    return folder, result, data
