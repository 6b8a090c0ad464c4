"""From plain settings to the typed config. What cannot work is refused here, before torch is imported."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar

from pydantic import ValidationError

from mlplab.config.arguments import key_of
from mlplab.config.explaining import GLOBAL_PACKAGE, explain_invalid
from mlplab.config.schema import Config, MetricsConfig, SearchConfig, Section, SpeedConfig, ThresholdConfig
from mlplab.errors import UserError, suggest
from mlplab.runs.folder import RunFolder
from mlplab.runs.settings import Settings

SectionType = TypeVar("SectionType", bound=Section)

MAX_HIDDEN_WEIGHTS = 10**9
# Their keys are arguments of an object, and are checked against its signature when it is built.
OPEN_SECTIONS = {
    *("dataset", "model", "head", "loss", "optimizer", "scheduler", "augment"),
    *("trainer", "callbacks", "logger"),
}
CLOSED_SECTIONS: dict[str, type[Section]] = {
    "metrics": MetricsConfig,
    "search": SearchConfig,
    "speed": SpeedConfig,
    "threshold": ThresholdConfig,
}


def validate(kind: type[SectionType], settings: Any, prefix: str = "") -> SectionType:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        raise UserError(explain_invalid(error, settings, prefix)) from None


def parse_config(settings: Settings, overrides: Sequence[str] = ()) -> Config:
    dataset = settings.get("dataset")
    if isinstance(dataset, dict) and "dataset" in dataset and "_target_" not in dataset:
        raise UserError(f"dataset={settings['groups'].get('dataset')} nests its settings too deep. {GLOBAL_PACKAGE}")
    _check_added_keys(settings, overrides)
    if isinstance(dataset, dict) and dataset.get("task") == "auto" and _is_for_regression(settings.get("loss")):
        settings = settings | {"dataset": dataset | {"task": "regression"}}
    config = validate(Config, reopened(settings, overrides))
    _check_size(config)
    if config.task != "auto":  # otherwise the head, the loss and the metrics are stand-ins until the data is read
        _check_task(config)
        _check_metric_names(config)
    _check_threshold(config)
    _check_budget(config)
    if config.freeze and not (config.init_from or config.resume):
        raise UserError("freeze keeps layers of an earlier run as they are. Name that run with init_from=RUN.")
    return config


def _is_for_regression(loss: object) -> bool:
    return isinstance(loss, dict) and loss.get("tasks") == ["regression"]


def load_config(folder: RunFolder) -> Config:
    return parse_config(folder.read_settings())


def reopened(settings: Settings, overrides: Sequence[str]) -> Settings:
    """Forget where a stored run's budget ended, if the user now gives it more time or more epochs."""
    typed = set(map(key_of, overrides))
    if settings.get("rounds") is None or "rounds" in typed or not typed & {"budget", "trainer.max_epochs"}:
        return settings
    callbacks = {name: own for name, own in settings["callbacks"].items() if name != "stop"}
    return settings | {"callbacks": callbacks} | ({"rounds": None} if "budget" in typed else {})


def _check_added_keys(settings: Settings, overrides: Sequence[str]) -> None:
    """Refuse a key that was added with `+` and that nothing would read."""
    for key in (key_of(override) for override in overrides if override.startswith("+")):
        group, _, name = key.partition(".")
        section = settings.get(group)
        if name and group in OPEN_SECTIONS and isinstance(section, dict):
            if not section.get("_target_", True):
                raise UserError(
                    f"{group}={settings['groups'].get(group)} has no setting {name}. Choose another {group}."
                )
        elif not key.startswith("metrics.scores.") and key not in settings["groups"]:
            known = list(Config.model_fields)
            if name and group in CLOSED_SECTIONS:
                known = [f"{group}.{field}" for field in CLOSED_SECTIONS[group].model_fields]
            if key not in known:
                raise UserError(f"There is no setting {key}. {suggest(key, known)}")


def _check_size(config: Config) -> None:
    if config.trainer.max_epochs == config.trainer.max_steps == -1:
        raise UserError("trainer.max_epochs=-1 leaves the schedule without an end. Set trainer.max_steps with it.")
    widths = config.model.arguments.get("hidden")
    if isinstance(widths, list) and all(isinstance(width, int) for width in widths):
        weights = config.folds * sum(before * after for before, after in pairwise(widths))
        if weights > MAX_HIDDEN_WEIGHTS:
            raise UserError(f"model.hidden makes {weights:,} weights; the limit is {MAX_HIDDEN_WEIGHTS:,}. Narrow it.")


def _check_budget(config: Config) -> None:
    if config.resume or not (config.budget or config.rounds):
        return
    if config.init_from:
        raise UserError("budget trains new networks, and init_from goes on with earlier ones. Drop one of them.")
    if not config.model.import_path.endswith((".TableMLP", ".TableEnsemble")) or not config.model.is_from("mlplab"):
        raise UserError(
            "budget is for dataset=table with its own model. For others, use -m search=optuna search.minutes=N."
        )
    if not config.trainer.on_one_device or config.trainer.max_epochs == -1:
        raise UserError("budget counts epochs on one device. Leave out trainer.devices and trainer.max_epochs=-1.")
    if config.folds == 1 and config.dataset.val_size == 0:
        raise UserError("budget weighs its networks on validation rows, and there are none. Raise dataset.val_size.")


def _check_task(config: Config) -> None:
    for group, tasks in (("loss", config.loss.tasks), ("metrics", config.metrics.tasks)):
        if tasks is not None and config.head.task not in tasks:
            raise UserError(
                f"{group}={config.groups.get(group)} does not fit head={config.groups.get('head')}: it is for "
                f"{' or '.join(tasks)} tasks. Choose another {group}, or another task."
            )


def _check_metric_names(config: Config) -> None:
    named = [("metrics.monitor", config.metrics.monitor), *(("metrics.curves", name) for name in config.metrics.curves)]
    stopping = config.callbacks.get("early_stopping")
    if stopping and stopping.is_from("mlplab") and (monitor := stopping.arguments.get("monitor")):
        named.append(("callbacks.early_stopping.monitor", monitor.removeprefix("val/")))
    known = ["loss", *config.metrics.scores]
    for key, name in named:
        if name not in known:
            raise UserError(f"{key} names {name}, which is not a metric. {suggest(name, known)}")


def _check_threshold(config: Config) -> None:
    setting = config.threshold
    given: Settings = {"threshold": setting}
    if isinstance(setting, ThresholdConfig):
        given = {f"threshold.{key}": value for key, value in setting if value is not None}
    if not given:
        return
    typed = " ".join(f"{key}={value}" for key, value in given.items())
    if len(given) > 1 and not all(key.endswith("_cost") for key in given):
        raise UserError(f"One threshold cannot meet {typed} at once. Keep a recall, a precision, or the costs.")
    if config.task != "auto" and config.head.task != "binary":
        raise UserError(f"{typed} decides between two classes, and this task is {config.head.task}. Leave it out.")
    if config.folds == 1 and config.dataset.val_size == 0 and not isinstance(setting, float):
        raise UserError(f"{typed} is met on validation rows, and there are none. Raise dataset.val_size, or folds.")
