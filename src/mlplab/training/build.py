"""From the config to the module and the Trainer. Nothing here writes a file."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import ClusterEnvironment, LightningEnvironment
from torch import nn

from mlplab.config.arguments import key_of
from mlplab.config.composing import CommandLine
from mlplab.config.schema import Config, DatasetConfig, SpeedConfig
from mlplab.data.base import DataModule
from mlplab.data.folds import Fold
from mlplab.errors import UserError
from mlplab.nn.forecast_head import ForecastHead
from mlplab.nn.loss_wrappers import build_loss
from mlplab.nn.metrics import Metrics
from mlplab.nn.model import Part
from mlplab.runs.own_code import locate
from mlplab.runs.saved_model import check_saveable
from mlplab.tables.schema import Schema
from mlplab.training.callbacks import RunCheckpoint
from mlplab.training.callbacks.build import SWITCHES
from mlplab.training.checkpoints import AtomicCheckpointIO
from mlplab.training.datamodules import build_datamodule, earlier_schema
from mlplab.training.hardware import Hardware
from mlplab.training.init_from import load_earlier, start_from, with_earlier_network
from mlplab.training.job import Job
from mlplab.training.module import MLPModule
from mlplab.training.parts import blamed_on, build, nested, part_of, refuse_unknown
from mlplab.training.run_log import LogInOtherProcesses
from mlplab.training.sanity import check_members

if TYPE_CHECKING:
    from mlplab.training.fast.module import FastMLPModule


def infer_config(
    config: Config,
    command_line: CommandLine,
    build_data: Callable[[DatasetConfig, Schema | None], DataModule] = build_datamodule,
) -> tuple[Config, DataModule]:
    """Infer the task and the recipe from the data. The user's overrides win."""
    earlier = earlier_schema(config)
    data = build_data(config.dataset, earlier)
    if not command_line.stored and (implied := data.implied_overrides(config)):
        config, rows = command_line.with_defaults(implied).compose(), data.rows
        data = build_data(config.dataset, earlier)
        data.rows = rows
    if earlier and not command_line.stored:
        config = with_earlier_network(config, data, set(map(key_of, command_line.overrides)))
    return _without_own_settings(config, command_line.overrides), data


def _without_own_settings(config: Config, overrides: Sequence[str]) -> Config:
    """Make a typed `model.KEY` hold for every network of an ensemble, but one for which it was typed too."""
    typed = set(map(key_of, overrides))
    if (
        config.init_from
        or not config.model.is_from("mlplab")
        or not (networks := config.model.arguments.get("networks"))
    ):
        return config
    for name, own in networks.items():
        for key in list(own or ()):
            if f"model.{key}" in typed and not typed & {f"model.networks.{name}.{key}", "model.networks"}:
                del own[key]
    return config.model_copy(update={"model": config.model.model_copy(update={"networks": networks})})


def build_metrics(config: Config) -> Metrics:
    return {name: locate(path, f"metrics.scores.{name}") for name, path in config.metrics.scores.items()}


def build_module(configs: Sequence[Config], datamodules: Sequence[DataModule]) -> MLPModule:
    """Build and check the module, with a seed and a share of the highest rate for each config."""
    config, data, metrics = configs[0], datamodules[0], build_metrics(configs[0])
    rates, optimizer = [each.optimizer.lr for each in configs], part_of(config.optimizer, "optimizer")
    monitors = [str(section.arguments.get("monitor")) for section in config.callbacks.values() if section]
    watched = {*config.metrics.curves, *(monitor.rpartition("/")[2] for monitor in monitors)}
    earlier = load_earlier(config, data) if config.init_from else None
    settings: dict[str, Any] = {
        "preprocessor": earlier.blueprint.preprocessor if earlier else data.preprocessor(),
        "network": part_of(config.model, "model"),
        "head": _head_of(config),
        "loss": part_of(config.loss, "loss"),
        "metrics": metrics,
        "curves": [name for name in metrics if name in watched],
        "optimizer": replace(optimizer, settings={**optimizer.settings, "lr": max(rates)}),
        "scheduler": part_of(config.scheduler, "scheduler") if config.scheduler.import_path else None,
        "scheduler_interval": config.scheduler.interval,
        "augment": build(config.augment, "augment", schema=data.rows.schema) if config.augment.import_path else None,
        "folds": config.folds,
        "seed": config.seed,
    }
    if len(configs) > 1:
        settings |= {"seed": [each.seed for each in configs], "lr_factors": [rate / max(rates) for rate in rates]}
    with blamed_on("model or loss"):
        module = _module_class(config.speed)(data.rows.schema, **settings)
    if data.schema.is_forecast != isinstance(module.ensemble.members[0].head, ForecastHead):
        raise UserError(f"dataset=series needs head=forecast, not head={config.groups.get('head')}. Leave it out.")
    check_saveable(module.ensemble.blueprint)
    if earlier:
        start_from(earlier, module, datamodules, config)
    else:
        module.prepare(*datamodules)
    check_members(module, data)
    return module


def _head_of(config: Config) -> Part:
    head = part_of(config.head, "head")
    asked = {key: True for key in ("raw_targets", "log_outputs") if getattr(config.loss, key)}
    if asked and config.head.task != "regression":
        raise UserError(f"loss.{next(iter(asked))} is for regression, and this task is {config.head.task}. Drop it.")
    return replace(head, settings={**head.settings, **asked})


def loss_for(config: Config, fold: Fold) -> nn.Module:
    """Build a stored run's loss for one of its folds."""
    return fold.prepare_loss(build_loss(part_of(config.loss, "loss"), fold.head, fold.train.rows.schema.is_weighted))


def _module_class(speed: SpeedConfig) -> Callable[..., MLPModule]:
    if not speed.fast:
        return MLPModule
    from mlplab.training.fast.module import FastMLPModule

    return partial(FastMLPModule, cuda_graph=speed.cuda_graph, compile=speed.compile)


def choose_route(config: Config, module: MLPModule, trainer: Trainer, data: DataModule) -> str | None:
    """Decide between the fast route and the standard loop, and return the reason if it is the standard loop."""
    reason: str | None = "speed.fast=false"
    if config.speed.fast:
        reason = cast("FastMLPModule", module).choose_route(trainer, data)
    if reason and config.speed.compile:
        raise UserError(f"speed.compile works on the fast route, which {reason} rules out. Drop one.")
    return reason


def build_trainer(job: Job, callbacks: Sequence[Callback], hardware: Hardware, validates: bool) -> Trainer:
    """Build the Trainer without loggers, which write files as they start."""
    section = job.config.trainer
    flags = section.to_dict()
    refuse_unknown(Trainer, flags, "trainer")
    if "callbacks" in flags:
        raise UserError("Callbacks have a group of their own. Use +callbacks.NAME._target_=CLASS.")
    # A DDP strategy that does not spawn would run the whole command line again in each process.
    flags = {flag: nested(value, start_method="spawn") for flag, value in flags.items() if flag != "logger"}
    if isinstance(strategy := section.strategy, str):
        if strategy == "auto":
            flags |= {"strategy": "ddp_spawn"} if not section.on_one_device else {}
            flags |= {"devices": 1} if section.devices == "auto" else {}
        elif strategy == "ddp" or strategy.startswith("ddp_find"):
            flags["strategy"] = strategy.replace("ddp", "ddp_spawn", 1)
    plugins = [AtomicCheckpointIO(), *filter(None, [flags.get("plugins")])]
    if not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        plugins.append(LightningEnvironment())  # a run starts its own processes, whatever Slurm's variables say
    if not validates:
        flags["limit_val_batches"] = 0
    defaults: dict[str, Any] = {
        "default_root_dir": job.folder.path,
        "use_distributed_sampler": False,
        "enable_autolog_hparams": False,
    }
    own: dict[str, Any] = {
        # Lightning adds a callback of its own for each switch that is on and has none.
        **{flag: any(isinstance(callback, kind) for callback in callbacks) for kind, flag in SWITCHES.items()},
        "accelerator": hardware.accelerator,
        "precision": hardware.precision,
        "callbacks": [*callbacks, LogInOtherProcesses(job.folder.log_file)],
        "logger": False,
        "plugins": plugins,
    }
    with blamed_on("trainer"):
        trainer = Trainer(**(defaults | flags | own))
    if trainer.strategy.launcher:
        _check_for_spawning(callbacks)
    return trainer


def _check_for_spawning(callbacks: Sequence[Callback]) -> None:
    if not any(isinstance(callback, RunCheckpoint) for callback in callbacks):
        raise UserError("Several processes hand back their weights in a checkpoint. Leave checkpoints on.")
    for callback in callbacks:
        try:
            pickle.dumps(callback)
        except (pickle.PicklingError, AttributeError, TypeError):
            name = type(callback).__name__
            raise UserError(f"{name} cannot be sent to other processes. Drop it, or use trainer.devices=1.") from None
