"""Stops a trial that falls far behind. It is given the thresholds to meet, and so needs no access to the study."""

from collections.abc import Mapping
from dataclasses import replace

from lightning.pytorch import Callback, LightningModule, Trainer

from mlplab.config.schema import MetricsConfig
from mlplab.interrupts import Interrupted
from mlplab.runs.result import RunResult
from mlplab.sweeps.planning import PlannedJob
from mlplab.sweeps.restarting import final_result, refuse_other_run
from mlplab.sweeps.work import Report, infer, train_stack
from mlplab.training.callbacks.base import module_of
from mlplab.training.scoring import mean_scores

STAGES = 4  # a trial is judged after each quarter of its epochs but the last
Curve = dict[int, float]  # the monitor on the validation rows, by stage


class Pruned(Interrupted):
    """An interruption by the search, after which the run can be resumed."""


class Pruning(Callback):
    def __init__(self, metrics: MetricsConfig, thresholds: Mapping[int, float]) -> None:
        self.metrics, self.thresholds = metrics, thresholds
        self.curve: Curve = {}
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
        threshold = self.thresholds.get(stage)
        if threshold is not None and (
            score > threshold if monitor in self.metrics.lower_is_better else score < threshold
        ):
            raise Pruned


def train_trial(
    plan: PlannedJob, threads: int, thresholds: Mapping[int, float], report: Report
) -> tuple[RunResult, Curve]:
    """Train a trial, or go on with one that an earlier start of the search began."""
    plan.inferred, data = infer(plan)
    refuse_other_run(plan.folder, plan.config, data.rows.digest)
    pruning = Pruning(plan.config.metrics, thresholds)
    try:
        result = final_result(plan.folder) or train_stack([plan], threads, report, [pruning])[0]
    except Pruned:
        result = replace(plan.folder.read_result(), status="pruned")
        plan.folder.write_result(result)
    return result, pruning.curve
