"""A config as plain data."""

from collections.abc import Mapping
from typing import Any

Settings = dict[str, Any]

FILE_KEYS = ("dataset.path", "dataset.test_path")  # they say where the data lies, and its hash says what it is


def flatten(config: Mapping[str, Any], prefix: str = "") -> Settings:
    """Turn `{"model": {"hidden": 8}}` into `{"model.hidden": 8}`."""
    flat = {}
    for key, value in config.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value})
    return flat


def spelled(value: Any) -> str:
    """Write a value as it would be typed in an override."""
    if isinstance(value, list):
        return f"[{','.join(map(spelled, value))}]"
    if isinstance(value, float):
        return f"{value:.12g}"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
