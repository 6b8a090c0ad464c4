"""A further fit within a run, with none of its callbacks or loggers."""

from lightning.pytorch import Callback

from mlplab.data.base import DataModule
from mlplab.training.build import build_trainer, choose_route
from mlplab.training.callbacks import EpochProgressBar
from mlplab.training.hardware import Hardware
from mlplab.training.job import Job
from mlplab.training.module import MLPModule


def fit_further(
    job: Job, module: MLPModule, data: DataModule, hardware: Hardware, callbacks: list[Callback], validates: bool
) -> None:
    shows_bar = job.config.trainer.to_dict().get("enable_progress_bar", True)
    trainer = build_trainer(job, [*callbacks, *([EpochProgressBar()] if shows_bar else [])], hardware, validates)
    choose_route(job.config, module, trainer, data)
    trainer.fit(module, datamodule=data)
