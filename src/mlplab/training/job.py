"""A job: a checked config, and the folder that its run will fill."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from mlplab.config.schema import Config
from mlplab.data.base import DataModule
from mlplab.runs.folder import RunFolder


@dataclass(frozen=True)
class Job:
    config: Config
    folder: RunFolder
    resume: bool = False  # whether the folder may already hold this run
    data: DataModule | None = None  # if it has been built already
    overrides: Sequence[str] = ()  # as the user typed them
    started: float = field(default_factory=time.time)  # a budget counts from here
