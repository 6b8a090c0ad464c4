"""What TensorBoard shows: a point per epoch for each score, and each run's settings in the HParams tab."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.fabric.loggers.logger import rank_zero_experiment
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from torch.utils.tensorboard import FileWriter, SummaryWriter

from mlplab.runs.event_file import EventFile
from mlplab.runs.folder import Config, RunFolder
from mlplab.runs.settings import flatten
from mlplab.training.runs import Run


class _FileWriter(FileWriter):
    def __init__(self, folder: Path) -> None:
        self.event_writer = EventFile(folder)


class _SummaryWriter(SummaryWriter):
    """Each event is in the file when the call returns, so there is nothing to flush or close."""

    file_writer: Any

    def _get_file_writer(self) -> Any:
        if self.file_writer is None:
            self.file_writer = _FileWriter(Path(self.log_dir))
            if self.purge_step:
                self.file_writer.add_event(Event(session_log=SessionLog(status=SessionLog.START)), self.purge_step)
        return self.file_writer


class RunLogger(TensorBoardLogger):
    """Events straight into the run folder, with the epoch, counted from 1, as their step."""

    def __init__(self, folder: RunFolder, finished_epochs: int = 0) -> None:
        super().__init__(folder.path, name="", version="", default_hp_metric=False)
        # A killed run may have logged an epoch that its checkpoint does not hold.
        self._purge_step = finished_epochs + 1 if finished_epochs else None

    @property
    @rank_zero_experiment
    def experiment(self) -> SummaryWriter:
        self._experiment = self._experiment or _SummaryWriter(self.log_dir, purge_step=self._purge_step)
        return self._experiment

    def save(self) -> None:
        """config.yaml has the settings; no hparams.yaml is needed."""

    def log_scores(self, scores: Mapping[str, float], epoch: int) -> None:
        self._write(Summary(value=[Summary.Value(tag=tag, simple_value=v) for tag, v in scores.items()]), epoch)

    def log_settings(self, config: Config) -> None:
        """With no list of metrics declared, TensorBoard offers every scalar of every run in the sweep."""
        settings = {key: v if isinstance(v, int | float) else str(v) for key, v in flatten(config).items()}
        self._write(hparams_pb(settings, trial_id=self.log_dir, start_time_secs=time.time()), 0)

    def _write(self, summary: Summary, step: int) -> None:
        if writer := self.experiment.file_writer:
            writer.add_summary(summary, step)


class Curves(Callback):
    def __init__(self, loggers: Mapping[range, RunLogger]) -> None:
        self.loggers = loggers  # by the members of each run
        self._runs: list[Run] = []

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        for run in pl_module.runs:
            if trainer.is_global_zero:
                self.loggers[run.members].log_settings(run.config)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._runs = [run for run in pl_module.runs if not run.over and trainer.is_global_zero]

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        scores = pl_module.epoch_scores()
        for run in self._runs:
            self.loggers[run.members].log_scores(run.mean(scores), trainer.current_epoch + 1)


class LearningRate(Callback):
    """Adds `lr`, the rate that each epoch starts with, to the curves."""

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._rate = trainer.optimizers[0].param_groups[0]["lr"]

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        for member, scores in pl_module.epoch_scores().items():
            scores["lr"] = self._rate * pl_module.optimization.rate_factors[member]
