"""A run's problems in plain sentences, each with the override to try next. Test rows are never used."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mlplab.analysis.alarms import aims_off_centre, weights_classes
from mlplab.analysis.layers import Layer, chance_loss
from mlplab.analysis.leaks import find_leak
from mlplab.analysis.page import Finding
from mlplab.analysis.trained_run import Sample, TrainedRun, ideal_values
from mlplab.config.arguments import quoted
from mlplab.config.schema import Config

OVERFIT_GAP = 0.4  # of the variation explained, between training and held-out rows
MAX_DEAD, MIN_LIVE, STRONG_DECAY = 0.5, 8, 0.2
MIN_GRADIENT_RATIO = 1e-3  # between the first layer and the last
MAX_DROPOUT = 0.6
FOREST_ROWS, FOREST_COLUMNS = 2000, 30


@dataclass(frozen=True)
class Errors:
    """Each row's squared error (for classes, its Brier score), in units of a constant prediction's mean error."""

    model: Tensor
    constant: Tensor

    @classmethod
    def of(cls, run: TrainedRun, sample: Sample, values: Tensor | None = None) -> "Errors":
        ideal, values = ideal_values(sample.outcome), sample.outcome.values if values is None else values
        spread, centre = torch.std_mean(ideal_values(run.training.outcome), 0, correction=0)
        scale = 1 if run.schema.classes else torch.where(spread > 0, spread, 1)
        model, constant = ((((predicted - ideal) / scale) ** 2).sum(1) for predicted in (values, centre))
        if sample.outcome.weights is not None:
            model, constant = model * sample.outcome.weights, constant * sample.outcome.weights
        return cls(model / constant.mean(), constant / constant.mean())

    @property
    def explained(self) -> float:
        return 1 - float(self.model.mean())


def _standard_error(values: Tensor) -> float:
    return float(values.std()) / math.sqrt(len(values))


def findings(run: TrainedRun, layers: Sequence[Layer], ranking: np.ndarray) -> list[Finding]:
    """List the findings, causes before symptoms. `ranking` has the input columns, the most important first."""
    chance = chance_loss(run.loss, run.batch[1], run.model.head.outputs)
    trained, held_out = Errors.of(run, run.training), Errors.of(run, run.held_out)
    # A loss that can be negative, such as a likelihood without its constant, has no ratios.
    has_scale = chance > 0 and all(
        (curve.values >= 0).all() for tag, curve in run.curves.items() if tag.endswith("/loss")
    )
    causes = [
        _exploding(run, chance) if has_scale else None,
        _vanishing(run, layers),
        _dead_units(run, layers),
        _overfitting(run, trained, held_out, chance if has_scale else math.inf),
        _still_improving(run, chance) if has_scale else None,
    ]
    found = [cause for cause in causes if cause]
    if aims_off_centre(run.config):
        return found
    if not found and (underfitting := _underfitting(run, trained, held_out, ranking)):
        found.append(underfitting)
    if useless := _no_better_than_constant(run, held_out):
        found.append(replace(useless, overrides=found[0].overrides) if found else useless)
    return [leak, *found] if (leak := _leak(run)) else found


def _overrides(config: Config, wanted: dict[str, object]) -> tuple[str, ...]:
    """Format the wanted settings as overrides, skipping keys that the config lacks or already has at that value."""
    overrides = []
    for key, value in wanted.items():
        section, name = key.split(".")
        if config.to_dict()[section].get(name, value) != value:
            text = f"{value:.3g}" if isinstance(value, float) else str(value).replace(" ", "")
            overrides.append(shlex.quote(f"{key}={text}"))
    return tuple(overrides)


def _standard_scaling(config: Config) -> dict[str, object]:
    return {"dataset.scaling": "standard"} if config.dataset.scaling == "none" else {}


def exploded(config: Config, evidence: str) -> Finding:
    cure = {"optimizer.lr": config.optimizer.lr / 10, "trainer.gradient_clip_val": 1, **_standard_scaling(config)}
    return Finding("Exploding gradients", evidence, _overrides(config, cure))


def _exploding(run: TrainedRun, chance: float) -> Finding | None:
    if "train/loss" not in run.curves:
        return None
    epochs, losses = run.curves["train/loss"]
    lowest_yet = np.minimum.accumulate(losses)
    if not ((losses > 5 * chance) | ((losses > 1.5 * chance) & (losses > 3 * lowest_yet))).any():
        return None
    return exploded(
        run.config,
        f"The training loss reached {losses.max():.3g} in epoch {epochs[losses.argmax()]}, where guessing "
        f"scores {chance:.3g}: the steps overshoot.",
    )


def _vanishing(run: TrainedRun, layers: Sequence[Layer]) -> Finding | None:
    if len(layers) < 3 or any(layer.dead == 1 for layer in layers):
        return None
    first, last = max(layers[0].gradient, layers[1].gradient), layers[-1].gradient
    if not first < MIN_GRADIENT_RATIO * last:
        return None
    return Finding(
        "Vanishing gradients",
        f"The gradient shrinks from {last:.2g} at the output to {first:.2g} in the first layers, which barely learn.",
        _overrides(run.config, {"model.activation": "relu", "model.init": "he", "model.norm": "batch"}),
    )


def _dead_units(run: TrainedRun, layers: Sequence[Layer]) -> Finding | None:
    # Strong weight decay kills the units that a task does not need, which matters only once few are left.
    enough = MIN_LIVE if run.config.optimizer.arguments.get("weight_decay", 0) >= STRONG_DECAY else math.inf
    affected = [layer for layer in layers if layer.dead and len(layer.weights) * (1 - layer.dead) < enough]
    worst = max(affected, key=lambda layer: layer.dead or 0, default=None)
    if worst is None or (worst.dead or 0) <= MAX_DEAD:
        return None
    return Finding(
        "Dead units",
        f"{worst.dead:.0%} of the units after {worst.name} are flat on every sampled row, and so no longer learn.",
        _overrides(run.config, {"model.activation": "leaky_relu"} | _standard_scaling(run.config)),
    )


def _no_better_than_constant(run: TrainedRun, held_out: Errors) -> Finding | None:
    if held_out.explained > max(0.02, _standard_error(held_out.constant - held_out.model)):
        return None
    outcome = run.held_out.outcome
    # Class weights spoil the probabilities of a model that still ranks well, and counts are mostly chance.
    if run.schema.classes or getattr(run.model.head, "log_outputs", False):
        values, ideal = ((part - part.mean(0)).flatten() for part in (outcome.values, ideal_values(outcome)))
        if torch.cosine_similarity(values, ideal, 0, eps=1e-30) * math.sqrt(len(outcome.values)) > 3:
            return None
    constant = "the classes' overall shares" if run.schema.classes else "the mean"
    return Finding(
        "No better than a constant",
        f"On the {run.held_out_name} rows the model does not clearly beat always predicting {constant}. "
        "Either training failed (`mlplab check` tells) or the inputs say little about the target.",
        _safe_settings(run.config) or _larger_model(run.config),
    )


def _safe_settings(config: Config) -> tuple[str, ...]:
    rate = {} if 1e-4 <= config.optimizer.lr <= 0.05 else {"optimizer.lr": 0.003}
    return _overrides(config, rate | _standard_scaling(config))


def _widths(config: Config) -> list[int]:
    hidden = config.model.arguments.get("hidden", [])
    return hidden if isinstance(hidden, list) else [hidden]


def _larger_model(config: Config) -> tuple[str, ...]:
    widths = [max(2 * width, 64) for width in _widths(config)[:3]] or [64, 64]
    return _overrides(config, {"model.hidden": widths}) or _more_epochs(config)


def _more_epochs(config: Config) -> tuple[str, ...]:
    if config.trainer.max_epochs == -1:
        return _overrides(config, {"trainer.max_steps": 3 * config.trainer.max_steps})
    return _overrides(config, {"trainer.max_epochs": max(3 * config.trainer.max_epochs, 10)})


def _overfitting(run: TrainedRun, trained: Errors, held_out: Errors, chance: float) -> Finding | None:
    name, evidence = run.held_out_name, None
    noise = math.hypot(
        _standard_error(trained.model - trained.constant), _standard_error(held_out.model - held_out.constant)
    )
    if trained.explained - max(held_out.explained, 0) > max(OVERFIT_GAP, 2 * noise):
        evidence = (
            f"The model explains {trained.explained:.0%} of the variation in its training rows, and "
            f"{max(held_out.explained, 0):.0%} in the {name} rows."
        )
    elif "val/loss" in run.curves and "train/loss" in run.curves:
        (epochs, val), train = run.curves["val/loss"], run.curves["train/loss"]
        best, before = val.argmin(), np.interp(epochs[val.argmin()], *train)
        rose = val[-1] - val[best] > max(0.3 * val[best], 0.25 * chance) and train.values[-1] < min(before, val[best])
        gap_grew = best < len(val) / 2 and min(before, val[best]) - train.values[-1] > 0.4 * chance
        if rose or gap_grew:
            evidence = (
                f"After epoch {epochs[best]} the {name} loss went from {val[best]:.3g} to {val[-1]:.3g}, while the "
                f"training loss fell to {train.values[-1]:.3g}."
            )
    if evidence is None:
        return None
    config, dropout = run.config, run.config.model.arguments.get("dropout", 0)
    cure = {
        "model.dropout": max(dropout, min(round(dropout + 0.2, 2), MAX_DROPOUT)),
        "model.hidden": [max(width // 2, 1) for width in _widths(config)],
    }
    decay = {"optimizer.weight_decay": max(10 * config.optimizer.arguments.get("weight_decay", 0), 0.01)}
    return Finding("Overfitting", evidence, _overrides(config, cure if _widths(config) else decay))


def _still_improving(run: TrainedRun, chance: float) -> Finding | None:
    name = "val/loss" if "val/loss" in run.curves else "train/loss"
    if name not in run.curves or run.result.epochs < run.config.trainer.max_epochs:
        return None
    epochs, losses = run.curves[name]
    start = len(losses) - 1 - max(len(losses) // 4, 1)
    before = losses[: start + 1].min() if start >= 0 else chance
    if before - losses[-1] < max(0.03 * chance, 0.03 * before) or losses[-1] > 1.01 * losses.min():
        return None
    since = f"epoch {epochs[start]}" if start >= 0 else "the start"
    return Finding(
        "Stopped while still improving",
        f"The {run.held_out_name} loss fell from {before:.3g} to {losses[-1]:.3g} between {since} and the end.",
        _more_epochs(run.config),
    )


def _underfitting(run: TrainedRun, trained: Errors, held_out: Errors, ranking: np.ndarray) -> Finding | None:
    """Report underfitting only if a small forest does better, since a high training error may be noise."""
    if not (trained.explained < 0.9 and run.result.val):
        return None
    if weights_classes(run.config):
        return None
    from sklearn.ensemble import ExtraTreesRegressor

    # Columns that the network ignores are included too, up to the limit.
    columns, known = ranking[:FOREST_COLUMNS], run.training
    unseen = torch.from_numpy(~np.isin(run.held_out.rows, known.rows[:FOREST_ROWS]))
    inputs, new = (raw[:, columns].nan_to_num(-1e30).clamp(-1e30, 1e30) for raw in (known.raw, run.held_out.raw))
    forest = ExtraTreesRegressor(20, min_samples_leaf=3, max_features=0.5, random_state=0)
    forest.fit(inputs[:FOREST_ROWS].numpy(), ideal_values(known.outcome)[:FOREST_ROWS].squeeze(1).numpy())
    values = torch.from_numpy(forest.predict(new.numpy())).reshape(len(new), -1)
    ours, theirs = held_out.model[unseen], Errors.of(run, run.held_out, values).model[unseen]
    gain = float((ours - theirs).mean())
    if not (gain > max(0.1, 2 * _standard_error(ours - theirs)) and 1 - trained.explained > theirs.mean()):
        return None
    return Finding(
        "Underfitting",
        f"The model explains {max(trained.explained, 0):.0%} of the variation even in its own training rows, while a "
        f"small forest explains {max(1 - float(theirs.mean()), 0):.0%} in rows that it has not seen.",
        _safe_settings(run.config) or _larger_model(run.config),
    )


def _leak(run: TrainedRun) -> Finding | None:
    if not (leak := find_leak(run)):
        return None
    column, target = leak
    return Finding(
        "A column gives the target away",
        f'"{column.name}" alone fixes "{target.name}" in every one of {len(run.training):,} training rows. '
        "If it is not known when the prediction is needed, these scores are too good.",
        _dropping(run.config, column.name),
    )


def _dropping(config: Config, name: str) -> tuple[str, ...]:
    if "drop" not in config.dataset.arguments:
        return ()
    dropped = config.dataset.arguments["drop"] or []
    names = [*(dropped if isinstance(dropped, list) else [dropped]), name]
    return (shlex.quote(f"dataset.drop=[{','.join(_list_item(str(name)) for name in names)}]"),)


def _list_item(name: str) -> str:
    """Quote a column name for a list override. Only a comma or a quote needs it."""
    return f'"{name}"' if "'" in name else quoted(name) if {*name} & {*',"'} else name
