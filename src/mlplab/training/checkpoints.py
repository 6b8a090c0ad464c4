"""Checkpoint files: written atomically, read under `weights_only`, and cut out of a stack's."""

import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch import nn
from torch.utils.serialization import config as serialization_config

from mlplab.errors import UserError
from mlplab.nn.model import Model
from mlplab.nn.stack import State, select_member, stack_states
from mlplab.runs import atomic
from mlplab.runs.migrations import migrate_checkpoint
from mlplab.training.ensemble import preprocessing_state
from mlplab.training.hyperparameters import to_plain

Checkpoint = dict[str, Any]
BEST_WEIGHTS, RUN_STATE = "BestWeights", "RunState"  # those callbacks' keys in a checkpoint
# A callback's state often holds NumPy's numbers, which are plain data.
NUMPY_DATA: list[Any] = [
    *(np.ndarray, np.dtype, np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]),
    *{type(np.dtype(code)) for code in "?bhilqBHILQefd"},
]


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes a file whole or fails loudly, where Lightning's own writer can swallow a PermissionError."""

    def save_checkpoint(
        self,
        checkpoint: Checkpoint,
        path: Any,
        storage_options: Callable[[Checkpoint], Mapping[Path, Checkpoint]] | None = None,
    ) -> None:
        """Write the checkpoint, or the files that `storage_options` makes of it."""
        for file, contents in (storage_options(checkpoint) if storage_options else {Path(path): checkpoint}).items():
            write_checkpoint(file, contents)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> Checkpoint:
        return read_checkpoint(Path(path))


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    buffer = io.BytesIO()  # torch.save would report a full disk as an obscure RuntimeError
    # The checksums would take most of the time, and loading ignores them.
    with serialization_config.patch({"save.compute_crc32": False}):  # type: ignore[attr-defined]
        torch.save(checkpoint, buffer)
    path.parent.mkdir(parents=True, exist_ok=True)
    atomic.write_bytes(path, buffer.getbuffer())


def read_checkpoint(path: Path) -> Checkpoint:
    with torch.serialization.safe_globals(NUMPY_DATA):
        try:
            return migrate_checkpoint(torch.load(path, map_location="cpu", weights_only=True))
        except PermissionError:
            raise
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise UserError(_why_unreadable(path, error)) from error


def _why_unreadable(path: Path, error: Exception) -> str:
    try:
        objects = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    except (RuntimeError, ValueError, EOFError, OSError, pickle.UnpicklingError, IndexError):
        return f"{path} is damaged. Delete it and resume again, to train from the first epoch."
    return (
        f"{path} holds {', '.join(sorted(objects)) or 'an object'}, which is not plain data, so loading it could run "
        "code. Keep a callback's state to numbers, text and tensors, or allow the class with "
        "torch.serialization.add_safe_globals in the callback's file."
    )


def best_checkpoint(last: Checkpoint) -> Checkpoint:
    """Make a checkpoint of each member's best weights, for `MLPModule.load_from_checkpoint`."""
    states = last["callbacks"][BEST_WEIGHTS]["states"]
    return {
        **{key: last[key] for key in ("pytorch-lightning_version", "hyper_parameters", "preprocessing")},
        "epoch": max(state["best_epoch"] for state in states) - 1,
        "state_dict": stack_states([state["weights"] for state in states]),
    }


def store_model(path: Path, model: Model, losses: Sequence[nn.Module]) -> None:
    """Give a checkpoint the final model's networks, temperature and threshold, so that the two predict alike."""
    checkpoint, pairs = read_checkpoint(path), zip(model.members, losses, strict=True)
    states = [nn.ModuleDict({"network": member.network, "loss": loss}).state_dict() for member, loss in pairs]
    checkpoint["state_dict"] = stack_states(states)
    checkpoint["preprocessing"] = stack_states(list(map(preprocessing_state, model.members)))
    checkpoint["hyper_parameters"]["network"] = to_plain(model.blueprint.network)
    write_checkpoint(path, checkpoint)


def run_checkpoint(whole: Checkpoint, run: int) -> Checkpoint:
    """Cut one run out of a stack's checkpoint, in the form that it would have had alone."""
    settings = whole["hyper_parameters"]
    if not settings["lr_factors"]:
        return whole
    factor, folds = settings["lr_factors"][run], settings["folds"]
    members = range(run * folds, (run + 1) * folds)

    def own_state(state: State) -> State:
        return stack_states([select_member(state, member) for member in members])

    def own_moments(moments: dict[str, Any]) -> dict[str, Any]:
        index = members[0] if folds == 1 else slice(members.start, members.stop)
        return {name: v[index].clone() if torch.is_tensor(v) and v.dim() else v for name, v in moments.items()}

    def at_own_rate(group: dict[str, Any]) -> dict[str, Any]:
        single = {name: group[name] * factor for name in ("lr", "initial_lr") if name in group}
        listed = {name: [rate * factor for rate in group[name]] for name in ("base_lrs", "_last_lr") if name in group}
        return group | single | listed

    (optimizer,), best = whole["optimizer_states"], whole["callbacks"][BEST_WEIGHTS]
    own_optimizer = settings["optimizer"] | {"settings": at_own_rate(settings["optimizer"]["settings"])}
    return whole | {
        "hyper_parameters": settings | {"seed": settings["seed"][run], "optimizer": own_optimizer, "lr_factors": []},
        "state_dict": own_state(whole["state_dict"]),
        "preprocessing": own_state(whole["preprocessing"]),
        "optimizer_states": [
            {
                "state": {key: own_moments(moments) for key, moments in optimizer["state"].items()},
                "param_groups": list(map(at_own_rate, optimizer["param_groups"])),
            }
        ],
        "lr_schedulers": list(map(at_own_rate, whole["lr_schedulers"])),
        "callbacks": whole["callbacks"] | {BEST_WEIGHTS: best | {"states": [best["states"][at] for at in members]}},
    }
