"""Values out of range and pairings that cannot work, refused before torch is imported."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from mlplab.config.arguments import key_of
from mlplab.config.explaining import GLOBAL_PACKAGE
from mlplab.config.threshold import check_threshold
from mlplab.errors import UserError, suggest
from mlplab.runs.folder import Config
from mlplab.runs.settings import flatten


class Rule(NamedTuple):
    holds: Callable[[Any], bool]
    wanted: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(lambda value: self.holds(value) or other.holds(value), f"{self.wanted}, or {other.wanted}")


def number(holds: Callable[[float], bool], wanted: str) -> Rule:
    return Rule(lambda value: type(value) in (int, float) and math.isfinite(value) and holds(value), wanted)


def whole(least: int, most: float = math.inf) -> Rule:
    wanted = f"a whole number from {least}" + (f" to {most:,}" if most < math.inf else "")
    return Rule(lambda value: type(value) is int and least <= value <= most, wanted)


def one_of(*choices: Any) -> Rule:
    spelled = ("null" if choice is None else str(choice).lower() for choice in choices)
    return Rule(lambda value: any(value == c and type(value) is type(c) for c in choices), " or ".join(spelled))


def list_of(rule: Rule, wanted: str) -> Rule:
    return Rule(lambda value: isinstance(value, list) and all(map(rule.holds, value)), wanted)


MOST_WIDTH, MOST_HIDDEN_WEIGHTS, MOST_FOLDS = 65_536, 10**9, 100
NUMBER = number(lambda value: True, "a number")
POSITIVE = number(lambda value: value > 0, "a number above 0")
NOT_NEGATIVE = number(lambda value: value >= 0, "a number from 0")
SHARE = number(lambda value: 0 <= value < 1, "a number from 0 to below 1")
UP_TO_ONE = number(lambda value: 0 <= value <= 1, "a number from 0 to 1")
AIM = number(lambda value: 0 < value <= 1, "a number above 0, up to 1")
SEED, SWITCH, NULL = whole(0, 2**32 - 1), one_of(True, False), one_of(None)

RULES: dict[str, Rule] = {
    **dict.fromkeys(("seed", "dataset.split_seed", "dataset.data_seed"), SEED),
    "folds": whole(1, MOST_FOLDS),
    "dataset.batch_size": whole(1),
    "dataset.scaling": one_of("standard", "minmax", "none"),
    **dict.fromkeys(("dataset.val_size", "dataset.test_size"), SHARE | whole(1)),
    "dataset.size": whole(10, 10**8),
    "dataset.window": whole(2, 10_000),
    "dataset.noise": NOT_NEGATIVE,
    "dataset.coefficients": Rule(lambda value: bool(value) and list_of(NUMBER, "").holds(value), "a list of numbers"),
    "model.hidden": whole(1, MOST_WIDTH) | list_of(whole(1, MOST_WIDTH), "a list of them such as [256,128]"),
    "model.activation": one_of("relu", "leaky_relu", "elu", "gelu", "silu", "tanh", "sigmoid"),
    "model.norm": one_of("none", "batch", "layer", None),
    "model.bins": whole(2, 256),
    "model.curves": whole(1, 64),
    "model.embedding": whole(1, 256),
    "model.fade": NOT_NEGATIVE,
    "loss.blend": SHARE,
    "model.init": one_of("default", "he", "xavier"),
    **dict.fromkeys(("model.dropout", "model.input_dropout", "loss.label_smoothing", "optimizer.momentum"), SHARE),
    "loss.class_weights": one_of(None, "balanced") | list_of(POSITIVE, "a list of numbers above 0"),
    "loss.positive_weight": one_of(None, "balanced") | POSITIVE,
    **dict.fromkeys(("optimizer.lr", "loss.delta", "scheduler.gamma"), POSITIVE),
    **dict.fromkeys(("optimizer.weight_decay", "loss.gamma", "callbacks.early_stopping.min_delta"), NOT_NEGATIVE),
    "optimizer.betas": Rule(lambda value: list_of(SHARE, "").holds(value) and len(value) == 2, "two numbers below 1"),
    **dict.fromkeys(("scheduler.warmup", "scheduler.final", "scheduler.early_stopping_from"), UP_TO_ONE),
    "scheduler.interval": one_of("step", "epoch"),
    "scheduler.step_size": whole(1),
    "scheduler.patience": whole(0),
    **dict.fromkeys(("augment.rotation", "augment.shift", "augment.elastic", "augment.noise"), NOT_NEGATIVE),
    "augment.scale": SHARE,
    "augment.fade": UP_TO_ONE,
    "augment.elastic_knots": whole(2, 32),
    "callbacks.early_stopping.patience": whole(1) | NULL,
    "trainer.accumulate_grad_batches": whole(1),
    **dict.fromkeys(("trainer.max_epochs", "trainer.max_steps"), whole(1) | one_of(-1)),
    "trainer.gradient_clip_val": NOT_NEGATIVE | NULL,
    "trainer.limit_train_batches": POSITIVE | NULL,
    "trainer.precision": one_of("auto", "32-true", "bf16-mixed", "16-mixed")._replace(
        holds=lambda value: str(value) in ("auto", "32", "32-true", "bf16", "bf16-mixed", "16", "16-mixed")
    ),
    **dict.fromkeys(("speed.fast", "speed.cuda_graph", "speed.compile"), SWITCH),
    **dict.fromkeys(("report", "calibrate"), SWITCH),
    "threshold": number(lambda value: 0 < value < 1, "a number between 0 and 1") | one_of("f1"),
    **dict.fromkeys(("threshold.recall", "threshold.precision"), AIM | NULL),
    **dict.fromkeys(("threshold.miss_cost", "threshold.false_alarm_cost"), POSITIVE | NULL),
    "speed.threads": one_of("auto") | whole(1, 1024),
}
# Sections whose keys are arguments of an object, and are checked against its signature when it is built.
OPEN_SECTIONS = ("dataset", "model", "head", "loss", "optimizer", "scheduler", "augment", "trainer", "callbacks")
READ_BY_MLPLAB = {  # whichever class their section names
    *("dataset.batch_size", "dataset.scaling", "dataset.val_size", "dataset.test_size", "dataset.split_seed"),
    *("optimizer.lr", "scheduler.interval", "scheduler.early_stopping_from"),
}
REQUIRED_KEYS = {
    **dict.fromkeys(("dataset", "model", "loss"), ("_target_",)),
    "head": ("_target_", "task"),
    "optimizer": ("_target_", "lr"),
    "metrics": ("scores", "monitor", "curves", "lower_is_better"),
}


def check(config: Config, overrides: Sequence[str]) -> None:
    _check_own_files(config)
    _check_added_keys(config, overrides)
    for key, value in flatten(config).items():
        if key in RULES and not RULES[key].holds(value) and not _is_outside(config, key):
            raise UserError(f"{key}={'null' if value is None else value} is not allowed. Use {RULES[key].wanted}.")
    _check_size(config)
    _check_pairings(config)
    check_threshold(config)


def _check_own_files(config: Config) -> None:
    """What a user's own option may leave out, or put in the wrong place."""
    if "dataset" in config["dataset"] and "_target_" not in config["dataset"]:
        raise UserError(f"dataset={config['groups'].get('dataset')} nests its settings too deep. {GLOBAL_PACKAGE}")
    for group, keys in REQUIRED_KEYS.items():
        if missing := [key for key in keys if key not in config.get(group, {})]:
            raise UserError(f"The {group} settings lack {' and '.join(missing)}. Add that to the option's YAML file.")


def _is_outside(config: Config, key: str) -> bool:
    """A user's own class may give a familiar name another meaning."""
    section = config[key.partition(".")[0]]
    target = section.get("_target_") if isinstance(section, dict) and key not in READ_BY_MLPLAB else None
    return bool(target) and not str(target).startswith(("mlplab.", "torch."))


def _check_added_keys(config: Config, overrides: Sequence[str]) -> None:
    """Hydra accepts any key after a `+`, and nothing would read it."""
    added = {key_of(override) for override in overrides if override.startswith("+")}
    for key in added - RULES.keys() - config["groups"].keys():
        section, _, name = key.partition(".")
        takes_arguments = section in OPEN_SECTIONS and config.get(section, {}).get("_target_", True)
        if not (name and takes_arguments) and not key.startswith("metrics.scores."):
            within = config.get(section) if name else None
            known = flatten(within, f"{section}.") if isinstance(within, dict) else config
            raise UserError(f"There is no setting {key}. {suggest(key, (k for k in known if k not in (key, section)))}")
    for name, callback in config["callbacks"].items():
        if callback is not None and not (isinstance(callback, dict) and "_target_" in callback):
            raise UserError(f"callbacks.{name} names no class. Check its spelling, or give it a _target_.")


def _check_size(config: Config) -> None:
    widths = config["model"].get("hidden")
    if list_of(whole(1), "").holds(widths):
        weights = config["folds"] * sum(before * after for before, after in pairwise(widths))
        if weights > MOST_HIDDEN_WEIGHTS:
            raise UserError(f"model.hidden makes {weights:,} weights; the limit is {MOST_HIDDEN_WEIGHTS:,}. Narrow it.")


def _check_pairings(config: Config) -> None:
    if config["trainer"]["max_epochs"] == config["trainer"]["max_steps"] == -1:
        raise UserError("trainer.max_epochs=-1 leaves the schedule without an end. Set trainer.max_steps with it.")
    task, metrics, groups = config["head"]["task"], config["metrics"], config["groups"]
    for group in ("loss", "metrics"):
        if not isinstance(tasks := config[group].get("tasks", [task]), list):
            raise UserError(f"{group}.tasks must be a list. Write [{tasks}].")
        if config["task"] != "auto" and task not in tasks:
            raise UserError(
                f"{group}={groups.get(group)} does not fit head={groups.get('head')}: it is for "
                f"{' or '.join(tasks)} tasks. Choose another {group}, or another task."
            )
    watched = {
        "metrics.monitor": [metrics["monitor"]],
        "metrics.curves": metrics["curves"],
        "callbacks.early_stopping.monitor": [
            (config["callbacks"].get("early_stopping") or {}).get("monitor") or "loss"
        ],
    }
    for key, names in watched.items():
        for name in names:
            if config["task"] != "auto" and name not in ("loss", *metrics["scores"]):
                raise UserError(
                    f"{key} names {name}, which is not a metric. {suggest(str(name), ['loss', *metrics['scores']])}"
                )
