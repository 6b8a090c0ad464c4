"""The `model/` folder: weights as safetensors and everything else as JSON, so that loading runs no code from it."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from mlplab.errors import UserError
from mlplab.nn.model import Blueprint, Model, Part
from mlplab.runs import atomic, registry
from mlplab.tables.schema import Schema

FORMAT_VERSION = 1
DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"
PARTS = ("preprocessor", "network", "head")


@dataclass(frozen=True)
class SavedModel:
    model: Model
    metrics: Mapping[str, str]  # the run's name for each metric, and its name in the registry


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
    folder.mkdir(exist_ok=True)
    # Both files are written before either replaces an earlier model, so a full disk costs nothing.
    with atomic.replacing(folder / DESCRIPTION) as new_description, atomic.replacing(folder / WEIGHTS) as new_weights:
        new_weights.write_bytes(weights)
        new_description.write_text(json.dumps(description, indent=1, ensure_ascii=False), encoding="utf-8")


def load_model(path: Path) -> SavedModel:
    """`path` is a run folder or its `model/`."""
    folder = path if (path / DESCRIPTION).exists() else path / "model"
    if not (folder / DESCRIPTION).exists():
        raise UserError(f"{path} holds no saved model. Give the folder of a finished run, or its model folder.")
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{folder} has format {description['format_version']}, and this mlplab reads up to {FORMAT_VERSION}. "
                "Upgrade mlplab."
            )
        return SavedModel(_rebuild(description, (folder / WEIGHTS).read_bytes()), dict(description["metrics"]))
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError, FileNotFoundError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"The model in {folder} is damaged ({cause}). Copy it again from its run folder.") from error


def _rebuild(description: dict[str, Any], weights: bytes) -> Model:
    if hashlib.sha256(weights).hexdigest() != description["weights_sha256"]:
        raise ValueError(f"{WEIGHTS} does not match its checksum")
    parts = (Part(registry.find(description[role]["name"]), description[role]["settings"]) for role in PARTS)
    blueprint = Blueprint(Schema.from_json(description["schema"]), *parts)
    with torch.random.fork_rng(devices=[]):  # initial weights would use up the caller's random numbers
        model = Model(blueprint, [blueprint.build() for _ in range(description["members"])])
    model.load_state_dict(safetensors.torch.load(weights))
    return model.eval()
