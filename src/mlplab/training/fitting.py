"""One call of `Trainer.fit`: the module, the loaders and the callbacks for experiments that share a stack."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar

from mlplab.data.batches import Feed
from mlplab.errors import UserError
from mlplab.nn.stack import stack
from mlplab.runs.folder import Config, RunFolder
from mlplab.training import route
from mlplab.training.best_epoch import BestEpoch
from mlplab.training.checkpoints import BEST_EPOCH, AtomicCheckpointIO, Checkpoints, read_checkpoint
from mlplab.training.curves import Curves, RunLogger
from mlplab.training.experiment import Experiment
from mlplab.training.fast import FastModule
from mlplab.training.hardware import choose_hardware
from mlplab.training.messages import LogInOtherProcesses
from mlplab.training.module import MLPModule
from mlplab.training.optimization import Optimization
from mlplab.training.parts import blamed_on, build, nested, part_of, refuse_unknown
from mlplab.training.runs import Run
from mlplab.training.scoring import Scorer

log = logging.getLogger(__name__)


class Fitting:
    """Built without touching the disk, so that a refused config leaves nothing behind."""

    def __init__(
        self, experiments: Sequence[Experiment], folders: Sequence[RunFolder], callbacks: Sequence[Callback]
    ) -> None:
        first, config = experiments[0], experiments[0].config
        folds = [fold for experiment in experiments for fold in experiment.folds]
        size, network = len(first.folds), folds[0].member.network
        self.runs = [
            Run(experiment.config, folder, range(number * size, (number + 1) * size))
            for number, (experiment, folder) in enumerate(zip(experiments, folders, strict=True))
        ]
        may_round = getattr(network, "tolerates_rounding", folds[0].member.head.tolerates_rounding)
        self.hardware = choose_hardware(
            config["trainer"], config["speed"]["threads"], first.work, len(folds), may_round
        )
        flags = self._flags(config)
        optimization = optimization_of([experiment.config for experiment in experiments], size)
        callbacks = self._callbacks(config, flags, callbacks)

        self.obstacle = (
            (None if config["speed"]["fast"] else "speed.fast=false")
            or route.obstacle_in_settings(flags, callbacks, optimization)
            or route.obstacle_in_code(network, folds[0].loss, *folds[0].train.sample(0, rows=16))
        )
        if config["speed"]["compile"] and self.obstacle:
            raise UserError(
                f"speed.compile works on the fast route, which {self.obstacle} rules out. Drop one of them."
            )
        rounded = flags["precision"] == "bf16-mixed" and getattr(network, "takes_rounded_inputs", False)
        self.data = first.data
        self.data.feed = Feed(
            train=[fold.train for fold in folds],
            val=[fold.val for fold in folds],
            seeds=[fold.seed for fold in folds],
            augment=first.augment,
            in_blocks=not self.obstacle,
            dtype=torch.bfloat16 if rounded and not first.augment else torch.float32,
        )
        curves = {
            name: first.metrics[name]
            for name in first.metrics
            if name in {*config["metrics"]["curves"], self.best.monitor}
        }
        scorer = Scorer(
            [fold.member.head for fold in folds], curves, len(folds[0].train), [len(fold.val) for fold in folds]
        )
        networks, losses = stack([fold.member.network for fold in folds]), stack([fold.loss for fold in folds])
        with blamed_on("optimizer or scheduler"):
            optimization.build(networks, losses, total_steps=100)
        self.module = (MLPModule if self.obstacle else FastModule)(networks, losses, scorer, optimization, self.runs)
        if not all(scorer.val_rows):
            flags["limit_val_batches"] = 0
        self.trainer = self._trainer(flags, callbacks)

    @property
    def execution(self) -> dict[str, Any]:
        return {
            "route": "standard" if self.obstacle else "fast",
            **asdict(self.hardware),
            "runs_in_stack": len(self.runs),
        }

    def _flags(self, config: Config) -> dict[str, Any]:
        refuse_unknown(Trainer, config["trainer"], "trainer")
        flags = {flag: nested(value) for flag, value in config["trainer"].items()}
        flags |= {"accelerator": self.hardware.accelerator, "precision": self.hardware.precision}
        if (flags["devices"] != 1 and flags["strategy"] == "auto") or flags["strategy"] == "ddp":
            flags["strategy"] = "ddp_spawn"  # plain ddp would run the whole command line again in each process
        return flags

    def _callbacks(self, config: Config, flags: dict[str, Any], extra: Sequence[Callback]) -> list[Callback]:
        built = [build(section, f"callbacks.{name}") for name, section in config["callbacks"].items() if section]
        self.best = next((callback for callback in built if isinstance(callback, BestEpoch)), None) or BestEpoch(None)
        switches = {Checkpoint: "enable_checkpointing", ProgressBar: "enable_progress_bar"}
        off = tuple(kind for kind, flag in switches.items() if flags.get(flag) is False)
        callbacks = [self.best, *(c for c in built if c is not self.best and not isinstance(c, off)), *extra]
        if flags["strategy"] != "auto":
            callbacks.append(LogInOtherProcesses(self.runs[0].folder.log_file))
        for kind, flag in switches.items():  # or Lightning would add one of its own
            flags[flag] = any(isinstance(callback, kind) for callback in callbacks)
        return callbacks

    def _trainer(self, flags: dict[str, Any], callbacks: list[Callback]) -> Trainer:
        last = self.runs[0].folder.last_checkpoint
        self.resumed_from = last if len(self.runs) == 1 and last.exists() else None
        finished_epochs = read_checkpoint(last)["epoch"] + 1 if self.resumed_from else 0
        if flags.get("max_epochs") is not None and 0 <= flags["max_epochs"] < finished_epochs:
            raise UserError(f"This run has done {finished_epochs} epochs. Raise trainer.max_epochs to at least that.")
        logger = flags.pop("logger", True)
        self.loggers = {run.members: RunLogger(run.folder, finished_epochs) for run in self.runs if logger}
        if self.loggers:
            callbacks = [*callbacks, Curves(self.loggers)]
        loggers = [*list(self.loggers.values())[:1], *([] if isinstance(logger, bool | None) else [logger])]
        plugins = [AtomicCheckpointIO(), *filter(None, [flags.pop("plugins", None)])]
        try:
            with blamed_on("trainer"):
                defaults = {"default_root_dir": self.runs[0].folder.path, "use_distributed_sampler": False}
                trainer = Trainer(**(defaults | flags), callbacks=callbacks, logger=loggers or False, plugins=plugins)
        except MisconfigurationException as error:
            raise UserError(f"The trainer settings were refused: {error}") from error
        if trainer.world_size > 1 and not any(isinstance(callback, Checkpoints) for callback in callbacks):
            raise UserError("Several processes hand back their weights in a checkpoint. Leave checkpoints on.")
        return trainer

    def fit(self) -> None:
        log.info("Execution: %s", self.execution)
        if self.obstacle:
            log.info("Using Lightning's standard loop because of %s.", self.obstacle)
        threads = torch.get_num_threads()
        torch.set_num_threads(self.hardware.threads)
        try:
            self.trainer.fit(self.module, datamodule=self.data, ckpt_path=self.resumed_from, weights_only=True)
        except MisconfigurationException as error:
            raise UserError(f"The trainer settings were refused: {error}") from error
        finally:
            torch.set_num_threads(threads)
            for logger in self.loggers.values():
                logger.finalize("success")
        if self.trainer.world_size > 1:
            self.best.load_state_dict(read_checkpoint(self.runs[0].folder.last_checkpoint)["callbacks"][BEST_EPOCH])
        else:
            self.best.tick()


def optimization_of(configs: Sequence[Config], members_each: int) -> Optimization:
    """Runs in one stack may differ in their rate: the optimizer takes the highest, and each run its share."""
    optimizer, schedule = part_of(configs[0]["optimizer"], "optimizer"), configs[0]["scheduler"]
    rates = [config["optimizer"]["lr"] for config in configs]
    return Optimization(
        optimizer=replace(optimizer, settings={**optimizer.settings, "lr": max(rates)}),
        scheduler=part_of(schedule, "scheduler") if schedule.get("_target_") else None,
        interval=schedule.get("interval", "epoch"),
        rate_factors=[rate / max(rates) for rate in rates for _ in range(members_each)],
    )
