"""The `model/` folder: weights as safetensors and everything else as JSON, so that loading runs no code from it."""

import hashlib
import json
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from mlplab.errors import UserError
from mlplab.nn.model import Blueprint, Model, Part
from mlplab.runs import atomic, registry
from mlplab.runs.folder import DESCRIPTION, RunFolder
from mlplab.runs.migrations import migrate_weights
from mlplab.tables.schema import Schema

FORMAT_VERSION = 2
WEIGHTS = "weights.safetensors"
PARTS = ("preprocessor", "network", "head")


@dataclass(frozen=True)
class SavedModel:
    model: Model
    metrics: Mapping[str, str]  # the run's name for each metric, and its name in the registry
    parts: Sequence[Callable[..., Any]] = ()  # outside code that the caller handed over

    def find(self, name: str) -> Callable[..., Any]:
        return _find(name, self.parts)


def check_saveable(blueprint: Blueprint) -> None:
    """Refuse a setting that JSON cannot hold, so that it costs no trained model."""
    for role in PARTS:
        for name, value in getattr(blueprint, role).settings.items():
            try:
                json.dumps(value)
            except TypeError:
                raise UserError(
                    f"The {role}'s setting {name} is an object, which a saved model cannot hold. "
                    "Pass a name or a number, and build the object in your class."
                ) from None


def save_model(folder: Path, model: Model, metrics: Mapping[str, Callable[..., float]]) -> None:
    weights = safetensors.torch.save({name: value.contiguous().clone() for name, value in model.state_dict().items()})
    parts = {role: getattr(model.blueprint, role) for role in PARTS}
    description = {
        "format_version": FORMAT_VERSION,
        **{role: {"name": registry.name_of(part.make), "settings": part.settings} for role, part in parts.items()},
        "members": len(model.members),
        "metrics": {name: registry.name_of(metric) for name, metric in metrics.items()},
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "schema": model.blueprint.schema.to_json(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    # Both files are written before either replaces an earlier model, so a full disk costs nothing.
    with atomic.replacing(folder / DESCRIPTION) as new_description, atomic.replacing(folder / WEIGHTS) as new_weights:
        new_weights.write_bytes(weights)
        new_description.write_text(json.dumps(description, indent=1, ensure_ascii=False), encoding="utf-8")


def load_model(path: Path, parts: Sequence[Callable[..., Any]] = ()) -> SavedModel:
    """Load from a run folder or its `model/`. `parts` are outside classes and metrics that have no entry point."""
    with _opened(path) as (folder, description):
        model = _rebuild(description, (folder / WEIGHTS).read_bytes(), parts)
        return SavedModel(model, dict(description["metrics"]), parts)


def load_schema(path: Path) -> Schema:
    with _opened(path) as (_, description):
        return Schema.from_json(description["schema"])


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield the model's folder and its description, and report any fault in using them as damage."""
    folder = path if (path / DESCRIPTION).exists() else path / "model"
    if not (folder / DESCRIPTION).exists():
        cure = (
            _cure(folder, "saves one, unless it diverged") or "Give the folder of a finished run, or its model folder."
        )
        raise UserError(f"{path} holds no saved model. {cure}")
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{folder} has format {description['format_version']}, and this mlplab reads up to {FORMAT_VERSION}. "
                "Upgrade mlplab."
            )
        yield folder, description
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError, FileNotFoundError) as error:
        cause = f"{WEIGHTS} is missing" if isinstance(error, FileNotFoundError) else " ".join(str(error).split())[:160]
        cause = f"{DESCRIPTION} lacks {cause}" if isinstance(error, KeyError) else cause
        cure = _cure(folder, "saves it again") or "Copy it again from its run folder."
        raise UserError(f"The model in {folder} is damaged ({cause}). {cure}") from error


def _cure(folder: Path, effect: str) -> str | None:
    """Advise resuming, for a model that is still in its run folder."""
    run = RunFolder(folder.parent)
    if run.model == folder and run.config_file.exists():
        return f"`mlplab train resume={shlex.quote(str(run.path))}` {effect}."
    return None


def _find(name: str, parts: Sequence[Callable[..., Any]]) -> Callable[..., Any]:
    try:
        return registry.find(name, parts)
    except UserError as error:
        raise UserError(f"{error} In Python, hand it over: mlplab.load(RUN, {name.rpartition(':')[2]}).") from None


def _rebuild(description: dict[str, Any], weights: bytes, outside: Sequence[Callable[..., Any]]) -> Model:
    if hashlib.sha256(weights).hexdigest() != description["weights_sha256"]:
        raise ValueError(f"{WEIGHTS} does not match its checksum")
    state = safetensors.torch.load(weights)
    if description["members"] != len({name.split(".")[1] for name in state if name.startswith("members.")}):
        raise ValueError(f"{WEIGHTS} has another number of members")
    parts = (Part(_find(description[role]["name"], outside), description[role]["settings"]) for role in PARTS)
    blueprint = Blueprint(Schema.from_json(description["schema"]), *parts)
    with torch.random.fork_rng(devices=[]):  # initial weights would use up the caller's random numbers
        model = Model(blueprint, [blueprint.build() for _ in range(description["members"])])
    if "summary.rows" in state:
        model.add_summary()
    if "intervals.shrink" in state:
        model.add_intervals()
    if "intervals.scores" in state:
        model.add_bands()
    model.load_state_dict(migrate_weights(state, model.state_dict()))
    return model.eval()
