"""A trial that stops when it falls far behind. It is told the bars to clear, and so needs no way to the study."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lightning.pytorch import Callback, Trainer

from mlplab.interrupts import Interrupted
from mlplab.runs.own_code import locate
from mlplab.runs.record import Record
from mlplab.sweeps.planning import Plan
from mlplab.sweeps.restarting import final_record, refuse_other_run
from mlplab.sweeps.work import Report, settled, train

STAGES = 4  # a trial is judged after each quarter of its epochs but the last
Curve = dict[int, float]  # the monitor on the validation rows, by stage


class Pruned(Interrupted):
    """To the fit it is an interruption, so the run can be resumed."""


class Pruning(Callback):
    def __init__(self, bars: Mapping[int, float]) -> None:
        self.bars = bars
        self.curve: Curve = {}
        self._stage = 0

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._stage = STAGES * trainer.current_epoch // (trainer.max_epochs or 1)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        stage = STAGES * (trainer.current_epoch + 1) // (trainer.max_epochs or 1)
        if trainer.sanity_checking or not self._stage < stage < STAGES:
            return
        self._stage, (run,) = stage, pl_module.runs
        metrics = run.config["metrics"]
        monitor = metrics["monitor"]
        wanted = {name: locate(path, name) for name, path in metrics["scores"].items() if name == monitor}
        scorer = replace(pl_module.scorer, metrics=wanted)
        score = run.mean(scorer.validation(pl_module.validation_tally, pl_module.loss, run.members))[f"val/{monitor}"]
        self.curve[stage] = score
        bar = self.bars.get(stage)
        if bar is not None and (score > bar if monitor in metrics["lower_is_better"] else score < bar):
            raise Pruned


def train_trial(plan: Plan, threads: int, bars: Mapping[int, float], report: Report) -> tuple[Record, Curve]:
    """A trial may have run before, in a sitting that was stopped."""
    config, data = settled(plan)
    refuse_other_run(plan.folder, config, data.rows.digest)
    pruning = Pruning(bars)
    try:
        record = final_record(plan.folder) or train([(config, plan.source, plan.folder)], threads, report, [pruning])[0]
    except Pruned:
        record = replace(plan.folder.read_record(), status="pruned")
        plan.folder.write_record(record)
    return record, pruning.curve
