"""Pruning of trials that fall far behind. The thresholds are passed in, so a worker never opens the study."""

from collections.abc import Mapping
from dataclasses import replace

from lightning.pytorch import Callback, LightningModule, Trainer

from mlplab.config.schema import MetricsConfig
from mlplab.interrupts import Interrupted
from mlplab.runs.result import RunResult
from mlplab.sweeps.planning import PlannedJob
from mlplab.sweeps.restarting import final_result, refuse_other_run
from mlplab.sweeps.work import ReportProgress, infer, train_stack
from mlplab.training.callbacks.base import module_of
from mlplab.training.scoring import mean_scores

STAGES = 4  # a trial is judged after each quarter of its epochs but the last
StageScores = dict[int, float]  # the monitor on the validation rows, by stage


class Pruned(Interrupted):
    """An interruption by the search, after which the run can be resumed."""


class Pruning(Callback):
    def __init__(self, metrics: MetricsConfig, thresholds: Mapping[int, float]) -> None:
        self.metrics, self.thresholds = metrics, thresholds
        self.curve: StageScores = {}
        self._stage = 0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stage = STAGES * trainer.current_epoch // (trainer.max_epochs or 1)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        stage = STAGES * (trainer.current_epoch + 1) // (trainer.max_epochs or 1)
        if trainer.sanity_checking or not self._stage < stage < STAGES:
            return
        module, monitor, self._stage = module_of(trainer), self.metrics.monitor, stage
        wanted = {name: metric for name, metric in module.metrics.items() if name == monitor}
        score = self.curve[stage] = mean_scores(module.score_validation(wanted))[monitor]
        threshold, minimise = self.thresholds.get(stage), monitor in self.metrics.lower_is_better
        if threshold is not None and (score > threshold if minimise else score < threshold):
            raise Pruned


def train_trial(
    job: PlannedJob, threads: int, thresholds: Mapping[int, float], report: ReportProgress
) -> tuple[RunResult, StageScores]:
    """Train a trial, or resume one from an earlier start of the search."""
    job.inferred, data = infer(job)
    refuse_other_run(job.folder, job.config, data.rows.digest)
    pruning = Pruning(job.config.metrics, thresholds)
    try:
        result = final_result(job.folder) or train_stack([job], threads, report, [pruning])[0]
    except Pruned:
        result = replace(job.folder.read_result(), status="pruned")
        job.folder.write_result(result)
    return result, pruning.curve
