"""What a worker does: measure jobs on their data, and train a stack of them."""

import gc
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from mlplab.config.schema import Config, DatasetConfig
from mlplab.data.base import DataModule, Rows
from mlplab.errors import describe
from mlplab.nn.model import Blueprint
from mlplab.runs.result import RunResult
from mlplab.sweeps.engine import POLL_SECONDS
from mlplab.sweeps.planning import PlannedJob, Size, key_without
from mlplab.training.build import infer_config
from mlplab.training.datamodules import build_datamodule, earlier_schema
from mlplab.training.hardware import count_gpus
from mlplab.training.job import Job
from mlplab.training.parts import blamed_on, part_of
from mlplab.training.train import train

ReportProgress = Callable[[float], None]

_rows_cache: dict[str, Rows] = {}  # the rows that were used last
_datamodule_cache: dict[str, DataModule] = {}  # DataModules on those rows, with their splits


def rows_key(job: PlannedJob) -> str:
    """Return a key that is equal for jobs that load the same rows."""
    dataset = (job.composed or job.config).dataset
    free = () if "test_path" in dataset.arguments else ("split_seed",)  # a table lists the categories of its own split
    return key_without(dataset, "batch_size", *free) + (job.config.init_from or "")


def _datamodule(job: PlannedJob, dataset: DatasetConfig) -> DataModule:
    if (key := rows_key(job)) not in _rows_cache:
        _rows_cache.clear()
        _datamodule_cache.clear()
        _rows_cache[key] = build_datamodule((job.composed or job.config).dataset, earlier_schema(job.config)).rows
    if (settings := key_without(dataset)) not in _datamodule_cache:
        if len(_datamodule_cache) == 4:
            _datamodule_cache.clear()
        _datamodule_cache[settings] = build_datamodule(dataset)
        _datamodule_cache[settings].rows = _rows_cache[key]
    return _datamodule_cache[settings]


def infer(job: PlannedJob) -> tuple[Config, DataModule]:
    return infer_config(job.config, job.command_line, lambda dataset, _: _datamodule(job, dataset))


def measure_jobs(jobs: Sequence[PlannedJob], threads: int, _: ReportProgress) -> list[dict[str, Any]]:
    """Compute the `PlannedJob` fields that depend on the data, for jobs on the same rows."""
    torch.set_num_threads(threads)
    _datamodule(jobs[0], jobs[0].config.dataset)  # an error here fails every job
    sizes: dict[str, Size] = {}
    found: list[dict[str, Any]] = []
    for job in jobs:
        try:
            config, data = infer(job)
            if (key := key_without(config, "seed", "optimizer")) not in sizes:
                sizes[key] = _measure(config, data)
            found.append({"inferred": config, "data_hash": data.rows.digest, "size": sizes[key]})
        except Exception as error:
            found.append({"error": describe(error)})
    return found


def _measure(config: Config, data: DataModule) -> Size:
    model, head = part_of(config.model, "model"), part_of(config.head, "head")
    with blamed_on("model"):
        member = Blueprint(data.rows.schema, data.preprocessor(), model, head).build()
    split_rows = tuple((len(split.train), len(split.val)) for split in data.splits(config.folds))
    return Size(
        split_rows=split_rows,
        features=member.preprocessor.width,
        parameters=sum(parameter.numel() for parameter in member.network.parameters()),
        batch_size=min(data.batch_size, split_rows[0][0]),
        data_bytes=data.rows.inputs.nbytes,
        accelerator=config.trainer.accelerator if count_gpus() else "cpu",
        schema=data.rows.schema,
    )


def train_stack(
    jobs: Sequence[PlannedJob], threads: int, report: ReportProgress, callbacks: Sequence[Callback] = ()
) -> list[RunResult]:
    torch.set_num_threads(threads)
    stack = [Job(j.config, j.folder, j.folder.holds_run(), _datamodule(j, j.config.dataset), j.overrides) for j in jobs]
    try:
        return train(stack, [ProgressReporter(report), *callbacks])
    finally:
        gc.collect()  # a Trainer and its tensors are held in cycles


class ProgressReporter(Callback):
    """A callback that reports to the sweep's progress bar, and disables the Trainer's own."""

    def __init__(self, report: ReportProgress) -> None:
        self._report, self._last = report, time.monotonic()

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.progress_bar_callback:
            trainer.progress_bar_callback.disable()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if time.monotonic() - self._last > POLL_SECONDS:
            self._last = time.monotonic()
            self._report((trainer.current_epoch + 1) / (trainer.max_epochs or 1))
