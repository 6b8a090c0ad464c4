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

from lightning.pytorch import Callback, Trainer

from mlplab.data.base import DataModule
from mlplab.errors import UserError, describe
from mlplab.interrupts import Interrupted, raising_interrupts
from mlplab.runs.folder import RunFolder
from mlplab.runs.record import Record
from mlplab.training import messages
from mlplab.training.best_epoch import BestEpoch, Standing
from mlplab.training.checkpoints import read_checkpoint
from mlplab.training.experiment import Experiment, build_data
from mlplab.training.finish import finish
from mlplab.training.fitting import Fitting
from mlplab.training.jobs import Job
from mlplab.training.runs import Run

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
            with raising_interrupts():  # once more, so that an interruption is on record as one
                _begin(fitting, records)
                run_log.files = [job.folder.log_file for job in jobs]
                fitting.fit()
                for number, (experiment, run) in enumerate(zip(experiments, fitting.runs, strict=True)):
                    run_log.files = [run.folder.log_file]
                    records[number] = _end(experiment, run, fitting.best, records[number])
        except BaseException as error:
            run_log.files = ()
            _stop_other_processes(fitting.trainer)
            _record_fault(error, fitting, records)
            raise
    return records


def _begin(fitting: Fitting, records: Sequence[Record]) -> None:
    for run, record in zip(fitting.runs, records, strict=True):
        if run.folder.config_file.exists() and not fitting.epochs_done:
            run.folder.remove_curves()  # or they would show the first epochs twice
        run.data_hash = record.data_hash
        run.folder.write_record(record)
        run.folder.write_config(run.config)


def _end(experiment: Experiment, run: Run, best: BestEpoch, record: Record) -> Record:
    standings, record = _standings(run, best), _with_progress(record, run, best)
    if any(standing.diverged for standing in standings):
        record = replace(record, status="diverged", error=_divergence(run, record.epochs))
    else:
        record = finish(experiment, standings, run.folder, record)
    log.info("%s", record.error or f"Finished after {record.epochs} epochs.")
    run.folder.write_record(record)
    return record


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
    if not job.resume and RunFolder(path / "0").holds_run():
        raise UserError(f"{path} holds a sweep. Choose another hydra.run.dir.")
    if job.resume and job.folder.holds_weights() and _trained_on(job.folder) not in (digest, None):
        raise UserError(f"The data has changed since {path} was trained. Restore it, or start a new run.")


def _trained_on(folder: RunFolder) -> str | None:
    try:
        return folder.read_record().data_hash
    except UserError:  # the checkpoint has all that is needed to write the record again
        return read_checkpoint(folder.last_checkpoint).get("data_hash") if folder.last_checkpoint.exists() else None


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


def _standings(run: Run, best: BestEpoch) -> list[Standing]:
    return best.standings[run.members.start : run.members.stop]


def _with_progress(record: Record, run: Run, best: BestEpoch) -> Record:
    standings = _standings(run, best)
    epochs, best_epochs = max((s.epochs for s in standings), default=0), [s.best_epoch for s in standings]
    return replace(record, epochs=epochs, best_epochs=best_epochs, train_seconds=round(best.seconds, 4))


def _divergence(run: Run, epoch: int) -> str:
    lower = run.config["optimizer"]["lr"] / 10
    return (
        f"Training diverged: the loss had blown up by epoch {epoch}. "
        f"Try a lower rate, such as optimizer.lr={lower:g}, or trainer.gradient_clip_val=1."
    ) + " The model from before this run was resumed is kept." * run.folder.model.exists()


def _stop_other_processes(trainer: Trainer) -> None:
    """Lightning passes no SIGTERM on to those of DDP, and this process could not exit before them."""
    for process in getattr(trainer.strategy.launcher, "procs", ()):
        process.kill()
        process.join()


def _record_fault(error: BaseException, fitting: Fitting, records: Sequence[Record]) -> None:
    stopped = isinstance(error, Interrupted | KeyboardInterrupt | SystemExit)
    for run, record in zip(fitting.runs, records, strict=True):
        if record.status == "running":
            record = _with_progress(record, run, fitting.best)
            with suppress(OSError):
                run.folder.write_record(
                    replace(record, status="interrupted")
                    if stopped
                    else replace(record, status="failed", error=describe(error))
                )
            messages.append(
                run.folder.log_file, "Interrupted.\n" if stopped else "".join(traceback.format_exception(error))
            )
