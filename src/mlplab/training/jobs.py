"""A job is a checked config and the folder that it will fill."""

from collections.abc import Callable
from dataclasses import dataclass

from mlplab.config.composing import Request
from mlplab.data.base import DataModule
from mlplab.runs.folder import Config, RunFolder
from mlplab.training.experiment import build_data


@dataclass(frozen=True)
class Job:
    config: Config
    folder: RunFolder
    resume: bool = False  # whether the folder may already hold this run
    data: DataModule | None = None  # if it has been built already


def settle(
    config: Config, request: Request, build: Callable[[Config], DataModule] = build_data
) -> tuple[Config, DataModule]:
    """Lets the rows have their say, on the task for one, beneath the user's own overrides."""
    data = build(config)
    if not request.stored and (implied := data.implied_overrides(config)):
        config, rows = request.over(implied).compose(), data.rows
        data = build(config)
        data.rows = rows
    return config, data
