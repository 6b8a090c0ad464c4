"""Fit one config, or several that share a stack, and leave a complete run folder for each."""

import logging
import platform
import shlex
import time
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import version

from lightning.pytorch import Callback

from mlplab.data.base import DataModule
from mlplab.errors import UserError, describe
from mlplab.interrupts import Interrupted, raising_interrupts
from mlplab.runs.folder import Config
from mlplab.runs.record import Record
from mlplab.training import messages
from mlplab.training.best_epoch import Standing
from mlplab.training.experiment import Experiment, build_data
from mlplab.training.finish import finish
from mlplab.training.fitting import Fitting
from mlplab.training.jobs import Job

log = logging.getLogger(__name__)


def fit(jobs: Sequence[Job], callbacks: Sequence[Callback] = ()) -> list[Record]:
    """Several jobs must be alike but for `seed`, `dataset.split_seed` and `optimizer.lr`.

    A run that diverges comes back as a record. Any other fault is raised, and recorded if training had begun.
    """
    with messages.captured() as run_log, raising_interrupts(), ExitStack() as locks:
        data = _load_data(jobs)
        digest = data[0].rows.digest
        started = time.perf_counter()
        experiments = _prepare(jobs, data)
        for job in jobs:
            locks.enter_context(job.folder.locked())
            _check_folder(job, digest)
        fitting = Fitting(experiments, [job.folder for job in jobs], callbacks)
        fitting.best.start_clock(started)

        records = [_opening_record(experiment, fitting) for experiment in experiments]
        try:
            for job, record in zip(jobs, records, strict=True):
                job.folder.write_record(record)
                job.folder.write_config(job.config)
            run_log.files = [job.folder.log_file for job in jobs]
            fitting.fit()
            for number, (experiment, run) in enumerate(zip(experiments, fitting.runs, strict=True)):
                run_log.files = [run.folder.log_file]
                standings = [fitting.best.standings[member] for member in run.members]
                record = _with_progress(records[number], standings, fitting.best.seconds)
                if any(standing.diverged for standing in standings):
                    record = replace(record, status="diverged", error=_divergence(run.config, record.epochs))
                else:
                    record = finish(experiment, standings, run.folder, record)
                log.info("%s", record.error or f"Finished after {record.epochs} epochs.")
                run.folder.write_record(record)
                records[number] = record
        except BaseException as error:
            run_log.files = ()
            _record_fault(error, fitting, records)
            raise
    return records


def _load_data(jobs: Sequence[Job]) -> list[DataModule]:
    """Jobs with one dataset config share the module; those that differ in the split alone share its rows."""
    loaded: list[DataModule] = []
    for job in jobs:
        twins = (
            data for data, other in zip(loaded, jobs, strict=False) if other.config["dataset"] == job.config["dataset"]
        )
        data = next(twins, None) or job.data or build_data(job.config)
        data.rows = loaded[0].rows if loaded else data.rows
        loaded.append(data)
    return loaded


def _prepare(jobs: Sequence[Job], data: Sequence[DataModule]) -> list[Experiment]:
    experiments: list[Experiment] = []
    for job, own in zip(jobs, data, strict=True):
        like = next((experiment for experiment in experiments if experiment.data is own), None)
        experiments.append(Experiment.prepare(job.config, own, like))
    return experiments


def _check_folder(job: Job, digest: str) -> None:
    path = job.folder.path
    if job.folder.holds_run() and not job.resume:
        raise UserError(
            f"{path} already holds a run. Choose another folder, or continue it: resume={shlex.quote(str(path))}"
        )
    if job.resume and job.folder.last_checkpoint.exists() and job.folder.read_record().data_hash != digest:
        raise UserError(f"The data has changed since {path} was trained. Restore it, or start a new run.")


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in ("mlplab", "torch", "lightning")}}


def _opening_record(experiment: Experiment, fitting: Fitting) -> Record:
    return Record(
        parameters=experiment.parameters,
        execution=fitting.execution,
        data_hash=experiment.data.rows.digest,
        versions=_versions(),
    )


def _with_progress(record: Record, standings: Sequence[Standing], seconds: float) -> Record:
    epochs = max((standing.epochs for standing in standings), default=0)
    return replace(
        record, epochs=epochs, best_epochs=[s.best_epoch for s in standings], train_seconds=round(seconds, 4)
    )


def _divergence(config: Config, epoch: int) -> str:
    return (
        f"Training diverged: the loss had blown up by epoch {epoch}. "
        f"Try a lower rate, such as optimizer.lr={config['optimizer']['lr'] / 10:g}, or trainer.gradient_clip_val=1."
    )


def _record_fault(error: BaseException, fitting: Fitting, records: Sequence[Record]) -> None:
    stopped = isinstance(error, Interrupted | KeyboardInterrupt | SystemExit)
    for run, record in zip(fitting.runs, records, strict=True):
        if record.status == "running":
            record = _with_progress(
                record, fitting.best.standings[run.members.start : run.members.stop], fitting.best.seconds
            )
            with suppress(OSError):
                run.folder.write_record(
                    replace(record, status="interrupted")
                    if stopped
                    else replace(record, status="failed", error=describe(error))
                )
            messages.append(
                run.folder.log_file, "Interrupted.\n" if stopped else "".join(traceback.format_exception(error))
            )
