"""From the config to the DataModules."""

from collections.abc import Sequence
from pathlib import Path

from mlplab.config.schema import Config, DatasetConfig
from mlplab.data.base import DataModule
from mlplab.errors import UserError
from mlplab.runs.folder import RunFolder
from mlplab.runs.saved_model import load_schema
from mlplab.tables.schema import Schema
from mlplab.training.job import Job
from mlplab.training.parts import build


def earlier_schema(config: Config) -> Schema | None:
    try:
        return load_schema(Path(config.init_from)) if config.init_from else None
    except UserError as error:
        raise UserError(f"init_from: {error}") from error


def build_datamodule(dataset: DatasetConfig, earlier: Schema | None = None) -> DataModule:
    data = build(dataset, "dataset")
    if not isinstance(data, DataModule):
        raise UserError(f"The dataset {type(data).__name__} must be a subclass of mlplab.data.base.DataModule.")
    data.earlier_schema = earlier
    return data


def stored_datamodule(config: Config, folder: RunFolder) -> DataModule:
    """Build a stored run's DataModule. Once it has a model of its own, it needs no earlier run for that."""
    has_own = config.init_from and folder.model.is_dir()
    return build_datamodule(config.dataset, load_schema(folder.model) if has_own else earlier_schema(config))


def build_datamodules(jobs: Sequence[Job]) -> list[DataModule]:
    """Build each job's DataModule. Jobs with one dataset config share it; all the jobs of a stack share the rows."""
    built: list[DataModule] = []
    for job in jobs:
        twins = (data for data, other in zip(built, jobs, strict=False) if other.config.dataset == job.config.dataset)
        data = next(twins, None) or job.data or build_datamodule(job.config.dataset, earlier_schema(job.config))
        data.rows = built[0].rows if built else data.rows
        built.append(data)
    return built
