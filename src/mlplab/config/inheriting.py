"""The settings that `init_from=RUN` takes over from that run, as overrides in front of the user's own."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from mlplab.runs.folder import RunFolder

# The saved model has the columns and their kinds, and the recipe follows the new rows.
NOT_INHERITED = {
    *("_target_", "task", "batch_size", "format_1", "tasks"),
    *("drop", "numbers", "categories", "booleans", "dates", "texts"),
}


def inherited(run: str, typed: Collection[str], dataset: str | None) -> dict[str, Any]:
    """Return the values by key. `typed` has the keys that the user has set, and `dataset` the option for that group."""
    folder = RunFolder(Path(run).expanduser())
    if not folder.config_file.exists():  # a model's folder alone
        return {}
    stored = folder.read_settings()
    groups = stored["groups"]
    settings = {"folds": stored["folds"]} | ({} if groups["model"] == "ensemble" else {"model": groups["model"]})
    if dataset in (None, groups["dataset"]):
        settings |= {"dataset": groups["dataset"], **_values(stored, "dataset")}
        if "dataset.path" in typed:
            settings.pop("dataset.test_path", None)
        if "task" not in typed and not any(key.startswith("threshold") for key in typed):
            is_aim = isinstance(stored["threshold"], dict)
            settings |= _values(stored, "threshold") if is_aim else {"threshold": stored["threshold"]}
        if "task" not in typed and "loss" not in typed:
            settings |= {"loss": groups["loss"], **_values(stored, "loss")}
    return {key: value for key, value in settings.items() if key not in typed}


def _values(stored: dict[str, Any], group: str) -> dict[str, Any]:
    return {f"{group}.{key}": own for key, own in stored[group].items() if key not in NOT_INHERITED and own is not None}
