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
from mlplab.sweeps.engine import PATIENCE
from mlplab.sweeps.planning import PlannedJob, Size, alike_but_for
from mlplab.training.build import build_datamodule, infer_config
from mlplab.training.hardware import count_gpus
from mlplab.training.job import Job
from mlplab.training.parts import blamed_on, part_of
from mlplab.training.train import train

Report = Callable[[float], None]

_loaded: dict[str, Rows] = {}  # the rows that were used last
_latest: dict[str, DataModule] = {}  # and the DataModule, which has made its splits


def rows_key(plan: PlannedJob) -> str:
    """Return a key that is equal for jobs that load the same rows."""
    dataset = (plan.typed or plan.config).dataset
    free = () if "test_path" in dataset.arguments else ("split_seed",)  # a table lists the categories of its own split
    return alike_but_for(dataset, "batch_size", *free)


def _datamodule(plan: PlannedJob, dataset: DatasetConfig) -> DataModule:
    if (key := rows_key(plan)) not in _loaded:
        _loaded.clear()
        _latest.clear()
        _loaded[key] = build_datamodule((plan.typed or plan.config).dataset).rows
    if (own := alike_but_for(dataset)) not in _latest:
        if len(_latest) == 4:
            _latest.clear()
        _latest[own] = build_datamodule(dataset)
        _latest[own].rows = _loaded[key]
    return _latest[own]


def infer(plan: PlannedJob) -> tuple[Config, DataModule]:
    return infer_config(plan.config, plan.command_line, lambda dataset: _datamodule(plan, dataset))


def measure_jobs(plans: Sequence[PlannedJob], threads: int, _: Report) -> list[dict[str, Any]]:
    """Work out the fields that depend on the data, for jobs on the same rows."""
    torch.set_num_threads(threads)
    _datamodule(plans[0], plans[0].config.dataset)  # a fault here is every job's
    sizes: dict[str, Size] = {}
    found: list[dict[str, Any]] = []
    for plan in plans:
        try:
            config, data = infer(plan)
            if (key := alike_but_for(config, "seed", "optimizer")) not in sizes:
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
    plans: Sequence[PlannedJob], threads: int, report: Report, callbacks: Sequence[Callback] = ()
) -> list[RunResult]:
    torch.set_num_threads(threads)
    jobs = [Job(p.config, p.folder, p.folder.holds_run(), _datamodule(p, p.config.dataset), p.overrides) for p in plans]
    try:
        return train(jobs, [Reporting(report), *callbacks])
    finally:
        for data in _latest.values():
            data.prepared = None  # a fit that failed has not let go of its features
        gc.collect()  # a Trainer and its tensors are held in cycles


class Reporting(Callback):
    """Tells the sweep's progress bar how far this fit is, in place of a bar of its own."""

    def __init__(self, report: Report) -> None:
        self._report, self._last = report, time.monotonic()

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.progress_bar_callback:
            trainer.progress_bar_callback.disable()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if time.monotonic() - self._last > PATIENCE:
            self._last = time.monotonic()
            self._report((trainer.current_epoch + 1) / (trainer.max_epochs or 1))
