"""What a run sends to its loggers: the settings, a point for each epoch, and the saved model's scores."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger
from lightning.pytorch.utilities import rank_zero_only

from mlplab.config.arguments import key_of
from mlplab.config.checks import validate
from mlplab.config.schema import LoggerConfig
from mlplab.errors import UserError
from mlplab.runs.curves import append_scores, read_history, write_history
from mlplab.runs.folder import RunFolder
from mlplab.runs.result import RunResult
from mlplab.runs.settings import Settings, flatten, spelled
from mlplab.training.callbacks.base import module_of
from mlplab.training.job import Job
from mlplab.training.loggers.tensorboard import RunTensorBoardLogger
from mlplab.training.parts import build
from mlplab.training.scoring import mean_scores, prefixed

# The HParams tab has a column for each setting, so it gets these and the ones that the user typed.
MAIN_SETTINGS = (
    *("dataset", "model", "loss", "optimizer", "scheduler", "seed", "folds"),
    *("model.hidden", "model.dropout", "optimizer.lr", "dataset.batch_size", "trainer.max_epochs"),
)


class CurvesLogger(Logger):
    """Keeps the run folder's own record of the curves, from which the report draws them."""

    name, version = "", ""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__()
        self.folder = folder

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        append_scores(self.folder, step or 0, metrics)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """Leave the settings to config.yaml."""


class RunLoggers:
    """The loggers of one run: those of the `logger` group, any in `trainer.logger`, and the CurvesLogger."""

    def __init__(self, job: Job) -> None:
        self.job, flag = job, job.config.trainer.logger
        self.chosen: list[Logger] = []
        if flag:
            sections = {f"logger.{name}": section for name, section in job.config.logger.items() if section}
            if isinstance(flag, dict):
                sections["trainer.logger"] = validate(LoggerConfig, flag, "trainer.logger.")
            path = job.folder.path
            for key, section in sections.items():
                logger = build(section, key, save_dir=str(path), run_name=f"{path.parent.name}/{path.name}")
                if not isinstance(logger, Logger):
                    raise UserError(f"{key} must name a Lightning logger, not a {type(logger).__name__}.")
                self.chosen.append(logger)
        self.all = [*self.chosen, CurvesLogger(job.folder)] if flag else []

    def start(self, epochs_done: int) -> None:
        """Log the settings. A resumed run's loggers start anew, and are sent the epochs that its checkpoint holds."""
        folder = self.job.folder
        history = {step: scores for step, scores in read_history(folder).items() if step <= epochs_done}
        if not epochs_done:
            folder.remove_event_files()
        if self.all:
            write_history(folder, history)
        settings = _settings_of(self.job)
        for logger in self.chosen:
            if not isinstance(logger, RunTensorBoardLogger):
                logger.log_hyperparams(settings)
                for step, scores in history.items():
                    logger.log_metrics(scores, step)
            elif epochs_done:
                logger.forget_from(epochs_done + 1)
            else:
                shown = {*MAIN_SETTINGS, *map(key_of, self.job.overrides)}
                logger.log_hyperparams({key: value for key, value in settings.items() if key in shown})
            logger.save()

    def finish(self, result: RunResult) -> None:
        """Log the saved model's scores, and close the loggers."""
        validation, test = prefixed("val", result.val), prefixed("test", result.test)
        for logger in self.chosen:
            if isinstance(logger, RunTensorBoardLogger):
                # The HParams tab shows the first names in the alphabet, and runs are to be chosen on validation rows.
                monitor = {
                    name: v for name, v in validation.items() if name == f"val/{self.job.config.metrics.monitor}"
                }
                logger.log_final_scores(
                    prefixed("monitor", monitor) | validation | test, max(result.best_epochs, default=0)
                )
            if isinstance(logger, CSVLogger):
                _reread_header(logger)
            if validation or test:
                logger.log_metrics(prefixed("final", validation) | test, result.epochs)
        self.close(succeeded=result.status == "finished")

    def close(self, succeeded: bool) -> None:
        for logger in self.chosen:
            logger.finalize("success" if succeeded else "failed")
            if isinstance(logger, WandbLogger):  # Lightning leaves its run open
                logger.experiment.finish(exit_code=int(not succeeded))


def _reread_header(logger: CSVLogger) -> None:
    """Tell the logger of the columns that its copy in another process, under DDP, has added."""
    file = Path(logger.experiment.metrics_file_path)
    if file.exists():
        with file.open(newline="") as lines:
            logger.experiment.metrics_keys = next(csv.reader(lines), [])


def _settings_of(job: Job) -> Settings:
    """Flatten the config, with each group's option under the group's name. A logger's own may hold a password."""
    settings = job.config.to_dict()
    settings = settings.pop("groups") | flatten({key: value for key, value in settings.items() if key != "logger"})
    return {
        key: spelled(value) if isinstance(value, list) or value is None else value for key, value in settings.items()
    }


class EpochAsStep(Callback):
    """Makes the epoch, counted from 1, the x axis of a run's curves."""

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        pl_module.log("step", trainer.current_epoch + 1.0, sync_dist=trainer.world_size > 1)

    on_train_epoch_end = on_validation_epoch_end


class StackLogging(Callback):
    """Sends each run of a stack its own scores and rate, since the module logs their mean."""

    def __init__(self, runs: Sequence[RunLoggers]) -> None:
        self.runs = runs

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module, rate = module_of(trainer), trainer.callback_metrics.get("lr")
        for loggers, members, factor in zip(self.runs, module.ensemble.runs, module.hparams["lr_factors"], strict=True):
            if scores := mean_scores(module.scores, members):
                scores |= {} if rate is None else {"lr": float(rate) * factor}
                for logger in loggers.all:
                    logger.log_metrics(scores, trainer.current_epoch + 1)
                    logger.save()
