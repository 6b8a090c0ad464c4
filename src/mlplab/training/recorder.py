"""Keeps each run's folder true to what has happened: its lock, config, result, log and loggers."""

import logging
import platform
import shlex
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer

from mlplab.data.base import DataModule
from mlplab.errors import UserError, describe
from mlplab.interrupts import Interrupted, raising_interrupts
from mlplab.runs.folder import RunFolder
from mlplab.runs.result import RunResult, Status
from mlplab.training import run_log
from mlplab.training.build import choose_route
from mlplab.training.callbacks import RunCheckpoint
from mlplab.training.callbacks.base import callbacks_of
from mlplab.training.callbacks.best_weights import MemberState, best_weights_of
from mlplab.training.callbacks.run_state import RunState
from mlplab.training.checkpoints import BEST_WEIGHTS, RUN_STATE, read_checkpoint, store_model
from mlplab.training.evaluation import BestModel
from mlplab.training.hardware import Hardware
from mlplab.training.job import Job
from mlplab.training.loggers.run import EpochAsStep, RunLoggers, StackLogging
from mlplab.training.module import MLPModule
from mlplab.training.threads import using_threads

log = logging.getLogger(__name__)


@dataclass
class RunRecord:
    """One job's run, while it is under way."""

    number: int
    job: Job
    members: range  # its places in the stack
    result: RunResult
    loggers: RunLoggers


class Recorder:
    def __init__(
        self,
        jobs: Sequence[Job],
        datamodules: Sequence[DataModule],
        file_log: run_log.RunLog,
        say: Callable[[str], object],
    ) -> None:
        self.jobs, self.datamodules, self.file_log, self.say = jobs, datamodules, file_log, say
        self.data = datamodules[0]
        self.state = RunState(self.data.rows.digest, time.time())
        self.runs: list[RunRecord] = []
        self.ckpt_path: Path | None = None

    @property
    def member_states(self) -> list[MemberState]:
        return best_weights_of(self.trainer).states

    @contextmanager
    def recording(self, trainer: Trainer, module: MLPModule, hardware: Hardware) -> Iterator[None]:
        """Lock and check the folders, start the runs, and record any fault that ends them."""
        self.trainer, self.hardware, config = trainer, hardware, self.jobs[0].config
        fallback = choose_route(config, module, trainer, self.data)
        execution = {"route": "standard" if fallback else "fast", **asdict(hardware), "runs_in_stack": len(self.jobs)}
        execution |= {"fallback_reason": fallback} if fallback else {}
        with ExitStack() as locks:
            for job in self.jobs:
                locks.enter_context(job.folder.locked())
                _check_folder(job, self.state.data_hash)
            epochs_done = _epochs_done(self.jobs[0]) if len(self.jobs) == 1 else 0
            self.ckpt_path = self.jobs[0].folder.last_checkpoint if epochs_done else None
            for number, (job, members) in enumerate(zip(self.jobs, module.ensemble.runs, strict=True)):
                result = RunResult(execution=execution, data_hash=self.state.data_hash, versions=_versions())
                result.overlap = self.datamodules[number].overlap
                result.parameters = module.ensemble.parameters_per_member
                self.runs.append(RunRecord(number, job, members, result, RunLoggers(job)))
            try:
                with raising_interrupts():  # once more, so that an interruption is on record as one
                    self._start(epochs_done)
                    log.info("Execution: %s", execution)
                    if overlap := self.runs[0].result.overlap:
                        self.say(f"Warning: {overlap}")
                    if fallback and config.speed.fast:
                        self.say(f"Using Lightning's standard loop because of {fallback}.")
                    yield
            except BaseException as error:
                self.file_log.files = ()
                _stop_other_processes(trainer)
                self._record_fault(error)
                raise

    def _start(self, epochs_done: int) -> None:
        for run in self.runs:
            run.job.folder.write_result(run.result)
            run.job.folder.write_settings(run.job.config.to_dict())
            run.loggers.start(epochs_done)
        self.file_log.files = [job.folder.log_file for job in self.jobs]
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        if len(self.runs) > 1:
            callbacks.append(StackLogging([run.loggers for run in self.runs]))
        elif loggers := self.runs[0].loggers.all:
            self.trainer.loggers = loggers
            callbacks.append(EpochAsStep())

    @contextmanager
    def fitting(self) -> Iterator[None]:
        with using_threads(self.hardware.threads):
            try:
                yield
            except MisconfigurationException as error:
                raise UserError(f"The trainer settings were refused: {error}") from error
        self._seconds = self.state.seconds
        if self.trainer.strategy.launcher:  # other processes did the work
            callbacks = read_checkpoint(self.jobs[0].folder.last_checkpoint)["callbacks"]
            best_weights_of(self.trainer).load_state_dict(callbacks[BEST_WEIGHTS])
            self._seconds = callbacks[RUN_STATE]["seconds"]

    def converged_runs(self) -> Iterator[RunRecord]:
        """Yield each run that has weights to keep, and record the others as diverged."""
        for run in self.runs:
            self.file_log.files = [run.job.folder.log_file]
            self._update_progress(run, self._seconds)
            if any(self.member_states[member].diverged for member in run.members):
                self._end(run, "diverged", _divergence(run))
            else:
                yield run

    def finish(self, run: RunRecord, best: BestModel) -> None:
        calibrated = run.result.temperature or run.result.threshold.get("aim", "default") != "default"
        calibrated = calibrated or getattr(best.model.head, "log_outputs", False)
        if (calibrated or run.result.networks) and callbacks_of(self.trainer, RunCheckpoint):
            store_model(run.job.folder.best_checkpoint, best.model, best.losses)
        self._end(run, "finished")

    def _end(self, run: RunRecord, status: Status, error: str | None = None) -> None:
        """Write the result last: a run that says it is finished has all its files."""
        log.info("%s", error or f"Finished after {run.result.epochs} epochs.")
        ended = replace(run.result, status=status, error=error)
        run.loggers.finish(ended)
        run.job.folder.write_result(ended)
        run.result = ended

    def _update_progress(self, run: RunRecord, seconds: float) -> None:
        states = self.member_states[run.members.start : run.members.stop]
        run.result.epochs = max((state.epochs for state in states), default=0)
        run.result.best_epochs = [state.best_epoch for state in states]
        run.result.train_seconds = round(seconds, 4)

    def _record_fault(self, error: BaseException) -> None:
        stopped = isinstance(error, Interrupted | KeyboardInterrupt | SystemExit)
        for run in self.runs:
            if run.result.status == "running":
                self._update_progress(run, self.state.seconds)
                run.result.status, run.result.error = ("interrupted", None) if stopped else ("failed", describe(error))
                with suppress(OSError):
                    run.job.folder.write_result(run.result)
                text = "Interrupted.\n" if stopped else "".join(traceback.format_exception(error))
                run_log.append(run.job.folder.log_file, text)
                with suppress(Exception):  # the first fault is the one to report
                    run.loggers.close(succeeded=False)


def _check_folder(job: Job, data_hash: str) -> None:
    path = job.folder.path
    if job.folder.holds_run() and not job.resume:
        raise UserError(
            f"{path} already holds a run. Choose another folder, or continue it: resume={shlex.quote(str(path))}"
        )
    if not job.resume and RunFolder(path / "0").holds_run():
        raise UserError(f"{path} holds a sweep. Choose another hydra.run.dir.")
    if job.resume and job.folder.holds_weights() and _stored_data_hash(job.folder) not in (data_hash, None):
        raise UserError(f"The data has changed since {path} was trained. Restore it, or start a new run.")


def _stored_data_hash(folder: RunFolder) -> str | None:
    try:
        return folder.read_result().data_hash
    except UserError:  # the checkpoint has all that is needed to write the result again
        if not folder.last_checkpoint.exists():
            return None
        return read_checkpoint(folder.last_checkpoint)["callbacks"][RUN_STATE]["data_hash"]


def _epochs_done(job: Job) -> int:
    if not job.folder.last_checkpoint.exists():
        return 0
    checkpoint = read_checkpoint(job.folder.last_checkpoint)
    done = checkpoint["epoch"] + 1
    extra = "StochasticWeightAveraging" in checkpoint["callbacks"]  # it may add an epoch, for BatchNorm
    if 0 <= job.config.trainer.max_epochs < done - extra:
        raise UserError(f"This run has done {done} epochs. Raise trainer.max_epochs to at least that.")
    return done


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in ("mlplab", "torch", "lightning")}}


def _divergence(run: RunRecord) -> str:
    message = (
        f"Training diverged: the loss had blown up by epoch {run.result.epochs}. "
        f"Try a lower rate, such as optimizer.lr={run.job.config.optimizer.lr / 10:g}, or trainer.gradient_clip_val=1."
    )
    if run.job.folder.model.exists():
        message += " The model from before this run was resumed is kept."
    return message


def _stop_other_processes(trainer: Trainer) -> None:
    """Kill the processes of DDP. Lightning passes no SIGTERM on to them, and this one could not exit before them."""
    for process in getattr(trainer.strategy.launcher, "procs", ()):
        process.kill()
        process.join()
