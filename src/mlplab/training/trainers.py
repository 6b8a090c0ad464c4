"""Lightning's Trainer, from the `trainer` and `callbacks` groups."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import Logger

from mlplab.errors import UserError
from mlplab.runs.folder import Config, RunFolder
from mlplab.training.best_epoch import BestEpoch
from mlplab.training.checkpoints import AtomicCheckpointIO, Checkpoints
from mlplab.training.hardware import Hardware
from mlplab.training.messages import LogInOtherProcesses
from mlplab.training.parts import blamed_on, build, nested, refuse_unknown

Flags = dict[str, Any]
SWITCHES = {Checkpoint: "enable_checkpointing", ProgressBar: "enable_progress_bar"}


def trainer_flags(config: Config, hardware: Hardware) -> Flags:
    refuse_unknown(Trainer, config["trainer"], "trainer")
    flags = {flag: nested(value) for flag, value in config["trainer"].items()}
    flags |= {"accelerator": hardware.accelerator, "precision": hardware.precision}
    devices = len(flags["devices"]) if isinstance(flags["devices"], list) else flags["devices"]
    if flags["strategy"] == "ddp" or (flags["strategy"] == "auto" and devices != 1):
        flags["strategy"] = "ddp_spawn"  # plain ddp would run the whole command line again in each process
    return flags


def configured_callbacks(config: Config) -> tuple[BestEpoch, list[Callback]]:
    """There is always a BestEpoch, since it also holds the weights to save and notices divergence."""
    built = [build(section, f"callbacks.{name}") for name, section in config["callbacks"].items() if section]
    best = next((callback for callback in built if isinstance(callback, BestEpoch)), None) or BestEpoch(monitor=None)
    switched_off = tuple(kind for kind, flag in SWITCHES.items() if config["trainer"].get(flag) is False)
    return best, [callback for callback in built if callback is not best and not isinstance(callback, switched_off)]


def make_trainer(flags: Flags, callbacks: Sequence[Callback], loggers: Sequence[Logger], folder: RunFolder) -> Trainer:
    loggers = [*loggers, flags["logger"]] if isinstance(flags.get("logger"), Logger) else list(loggers)
    own: Flags = {
        # Lightning adds a callback of its own for each switch that is on and has none.
        **{flag: any(isinstance(callback, kind) for callback in callbacks) for kind, flag in SWITCHES.items()},
        "callbacks": [*callbacks, LogInOtherProcesses(folder.log_file)],
        "logger": loggers or False,
        "plugins": [AtomicCheckpointIO(), *filter(None, [flags.get("plugins")])],
    }
    defaults: Flags = {"default_root_dir": folder.path, "use_distributed_sampler": False}
    if "callbacks" in flags:
        raise UserError("Callbacks have a group of their own. Use +callbacks.NAME._target_=CLASS.")
    with refusing_misconfiguration(), blamed_on("trainer"):
        trainer = Trainer(**(defaults | flags | own))
    if trainer.world_size > 1 and not any(isinstance(callback, Checkpoints) for callback in callbacks):
        raise UserError("Several processes hand back their weights in a checkpoint. Leave checkpoints on.")
    return trainer


@contextmanager
def refusing_misconfiguration() -> Iterator[None]:
    try:
        yield
    except MisconfigurationException as error:
        raise UserError(f"The trainer settings were refused: {error}") from error
