"""What a worker does: settle jobs on their rows, and train a stack of them."""

import gc
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from mlplab.data.base import DataModule, Rows
from mlplab.errors import describe
from mlplab.nn.model import Blueprint
from mlplab.runs.folder import Config, RunFolder
from mlplab.runs.record import Record
from mlplab.sweeps.engine import PATIENCE
from mlplab.sweeps.planning import Plan, Size, alike_but_for
from mlplab.training.experiment import build_data
from mlplab.training.fit import fit
from mlplab.training.jobs import Job, settle
from mlplab.training.parts import blamed_on, part_of

Report = Callable[[float], None]
Training = tuple[Config, Config, RunFolder]  # a job's config, its source and its folder


def rows_key(source: Config) -> str:
    free = () if "test_path" in source else ("split_seed",)  # a table lists the categories of its own split
    return alike_but_for(source, "batch_size", *free)


_loaded: dict[str, Rows] = {}  # the rows that were used last


def _data(dataset: Config, source: Config) -> DataModule:
    if (key := rows_key(source)) not in _loaded:
        _loaded.clear()
        _module.cache_clear()
        _loaded[key] = build_data({"dataset": source}).rows
    return _module(json.dumps(dataset), key)


@lru_cache(maxsize=4)
def _module(dataset: str, key: str) -> DataModule:
    data = build_data({"dataset": json.loads(dataset)})
    data.rows = _loaded[key]
    return data


def settled(plan: Plan) -> tuple[Config, DataModule]:
    return settle(plan.config, plan.request, lambda config: _data(config["dataset"], plan.source))


def survey(plans: Sequence[Plan], threads: int, _: Report) -> list[dict[str, Any]]:
    """For jobs on the same rows, the fields of each plan that depend on them."""
    torch.set_num_threads(threads)
    _data(plans[0].source, plans[0].source)  # a fault here is every job's
    sizes: dict[str, Size] = {}
    found: list[dict[str, Any]] = []
    for plan in plans:
        try:
            config, data = settled(plan)
            if (key := alike_but_for(config, "seed", "optimizer")) not in sizes:
                sizes[key] = _measure(config, data)
            found.append({"config": config, "data_hash": data.rows.digest, "size": sizes[key]})
        except Exception as error:
            found.append({"error": describe(error)})
    return found


def _measure(config: Config, data: DataModule) -> Size:
    model, head = part_of(config["model"], "model"), part_of(config["head"], "head")
    with blamed_on("model"):
        member = Blueprint(data.rows.schema, data.preprocessor(), model, head).build()
    split_rows = tuple((len(split.train), len(split.val)) for split in data.splits(config["folds"]))
    has_gpu = torch.cuda.device_count() or torch.backends.mps.is_available()
    return Size(
        split_rows=split_rows,
        features=member.preprocessor.width,
        parameters=sum(parameter.numel() for parameter in member.network.parameters()),
        batch_size=min(data.batch_size, split_rows[0][0]),
        data_bytes=data.rows.inputs.nbytes,
        accelerator=config["trainer"]["accelerator"] if has_gpu else "cpu",
        schema=data.rows.schema,
    )


def train(stack: Sequence[Training], threads: int, report: Report, callbacks: Sequence[Callback] = ()) -> list[Record]:
    torch.set_num_threads(threads)
    jobs = [
        Job(config, folder, folder.holds_run(), _data(config["dataset"], source)) for config, source, folder in stack
    ]
    try:
        return fit(jobs, [Reporting(report), *callbacks])
    finally:
        for job in jobs:
            with suppress(AttributeError):
                del job.data.feed  # type: ignore[union-attr]
        gc.collect()  # a Trainer and its tensors are held in cycles


class Reporting(Callback):
    """Tells the sweep's progress bar how far this fit is, in place of a bar of its own."""

    def __init__(self, report: Report) -> None:
        self._report, self._last = report, time.monotonic()

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.progress_bar_callback:
            trainer.progress_bar_callback.disable()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if time.monotonic() - self._last > PATIENCE:
            self._last = time.monotonic()
            self._report((trainer.current_epoch + 1) / (trainer.max_epochs or 1))
