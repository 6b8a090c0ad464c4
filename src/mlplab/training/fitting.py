"""One call of `Trainer.fit`: the module, the loaders and the callbacks for experiments that share a stack."""

import inspect
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any

import torch
from lightning.pytorch import Callback

from mlplab.data.batches import Feed
from mlplab.errors import UserError
from mlplab.nn.stack import stack
from mlplab.runs.folder import Config, RunFolder
from mlplab.training import route
from mlplab.training.checkpoints import BEST_EPOCH, read_checkpoint
from mlplab.training.cores import using_threads
from mlplab.training.curves import Curves, RunLogger
from mlplab.training.experiment import Experiment
from mlplab.training.fast import FastModule
from mlplab.training.hardware import choose_hardware
from mlplab.training.module import MLPModule
from mlplab.training.optimization import Optimization
from mlplab.training.parts import blamed_on, outside_name, part_of
from mlplab.training.runs import Run
from mlplab.training.scoring import Scorer
from mlplab.training.trainers import configured_callbacks, make_trainer, refusing_misconfiguration, trainer_flags
from mlplab.training.trials import TRIAL_ROWS

log = logging.getLogger(__name__)


class Fitting:
    """Built without writing anything, so that a refused config leaves nothing behind."""

    def __init__(
        self, experiments: Sequence[Experiment], folders: Sequence[RunFolder], extra_callbacks: Sequence[Callback]
    ) -> None:
        self.first, config, size = experiments[0], experiments[0].config, len(experiments[0].folds)
        self.folds = [fold for experiment in experiments for fold in experiment.folds]
        self.runs = [
            Run(experiment.config, folder, range(number * size, (number + 1) * size))
            for number, (experiment, folder) in enumerate(zip(experiments, folders, strict=True))
        ]
        fold = self.folds[0]
        may_round = getattr(fold.member.network, "tolerates_rounding", fold.member.head.tolerates_rounding)
        threads = config["speed"]["threads"]
        self.hardware = choose_hardware(config["trainer"], threads, self.first.work, len(self.folds), may_round)

        flags = trainer_flags(config, self.hardware) | ({} if len(fold.val) else {"limit_val_batches": 0})
        self.best, callbacks = configured_callbacks(config)
        callbacks = [self.best, *callbacks, *extra_callbacks]
        optimization = optimization_of([run.config for run in self.runs], size)
        batch = fold.train.sample(0, TRIAL_ROWS)
        obstacle_in_code = cache(partial(route.obstacle_in_code, fold.member.network, fold.loss, *batch))
        self.unstackable = None
        if len(self.folds) > 1 and outside_name(fold.member.network, fold.loss):
            precision = self.hardware.precision
            self.unstackable = obstacle_in_code() or route.obstacle_to_stacking(self.folds, precision, *batch)
        self.obstacle = (
            (None if config["speed"]["fast"] else "speed.fast=false")
            or route.obstacle_in_settings(flags, callbacks, optimization)
            or self.unstackable
            or obstacle_in_code()
        )
        if config["speed"]["compile"] and self.obstacle:
            raise UserError(f"speed.compile works on the fast route, which {self.obstacle} rules out. Drop one.")
        self.first.data.feed = self._feed()
        self.module = self._module(optimization)

        self.epochs_done = _epochs_done(folders[0], flags["max_epochs"]) if len(self.runs) == 1 else 0
        logged = self.runs if flags.get("logger", True) else []
        self.loggers = {run.members: RunLogger(run.folder, self.epochs_done) for run in logged}
        callbacks += [Curves(self.loggers)] if logged else []
        self.trainer = make_trainer(flags, callbacks, list(self.loggers.values())[:1], folders[0])

    @property
    def execution(self) -> dict[str, Any]:
        taken = "standard" if self.obstacle else "fast"
        return {"route": taken, **asdict(self.hardware), "runs_in_stack": len(self.runs)}

    def _feed(self) -> Feed:
        may_round = getattr(self.folds[0].member.network, "takes_rounded_inputs", False) and not self.first.augment
        return Feed(
            train=[fold.train for fold in self.folds],
            val=[fold.val for fold in self.folds],
            seeds=[fold.seed for fold in self.folds],
            augment=self.first.augment,
            in_blocks=not self.obstacle,
            dtype=torch.bfloat16 if may_round and self.hardware.precision == "bf16-mixed" else torch.float32,
        )

    def _module(self, optimization: Optimization) -> MLPModule:
        every_epoch = {*self.first.config["metrics"]["curves"], self.best.monitor}
        scorer = Scorer(
            heads=[fold.member.head for fold in self.folds],
            metrics={name: metric for name, metric in self.first.metrics.items() if name in every_epoch},
            train_rows=len(self.folds[0].train),
            val_rows=[len(fold.val) for fold in self.folds],
        )
        network = stack([fold.member.network for fold in self.folds], in_turn=bool(self.unstackable))
        loss = stack([fold.loss for fold in self.folds], in_turn=bool(self.unstackable))
        with blamed_on("optimizer or scheduler"):
            optimization.build(network, loss, total_steps=100)  # a trial, while a refusal still costs nothing
        return (MLPModule if self.obstacle else FastModule)(network, loss, scorer, optimization, self.runs)

    def fit(self) -> None:
        log.info("Execution: %s", self.execution)
        if self.obstacle:
            log.info("Using Lightning's standard loop because of %s.", self.obstacle)
        last = self.runs[0].folder.last_checkpoint
        with using_threads(self.hardware.threads), refusing_misconfiguration():
            resumed_from = last if self.epochs_done else None
            self.trainer.fit(self.module, datamodule=self.first.data, ckpt_path=resumed_from, weights_only=True)
        if self.trainer.world_size > 1:
            self.best.load_state_dict(read_checkpoint(last)["callbacks"][BEST_EPOCH])
        else:
            self.best.tick()


def _epochs_done(folder: RunFolder, max_epochs: int) -> int:
    done = read_checkpoint(folder.last_checkpoint)["epoch"] + 1 if folder.last_checkpoint.exists() else 0
    if 0 <= max_epochs < done:
        raise UserError(f"This run has done {done} epochs. Raise trainer.max_epochs to at least that.")
    return done


def optimization_of(configs: Sequence[Config], members_each: int) -> Optimization:
    """Runs in one stack may differ in their rate: the optimizer takes the highest, and each run its share."""
    optimizer, schedule = part_of(configs[0]["optimizer"], "optimizer"), configs[0]["scheduler"]
    rates = [config["optimizer"]["lr"] for config in configs]
    scheduler = part_of(schedule, "scheduler") if schedule.get("_target_") else None
    spans_the_run = scheduler and "total_steps" in inspect.signature(scheduler.make).parameters
    return Optimization(
        optimizer=replace(optimizer, settings={**optimizer.settings, "lr": max(rates)}),
        scheduler=scheduler,
        interval=schedule.get("interval", "step" if spans_the_run else "epoch"),
        rate_factors=[rate / max(rates) for rate in rates for _ in range(members_each)],
    )
