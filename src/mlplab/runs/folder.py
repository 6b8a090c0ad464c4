"""The files of one run. Reading them needs no torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from mlplab.errors import UserError
from mlplab.runs import atomic
from mlplab.runs.migrations import migrate_settings
from mlplab.runs.result import RunResult
from mlplab.runs.settings import Settings

LOCK = ".lock"
EVENTS = "events.out.tfevents."  # how the names of TensorBoard's files start
FIGURES = ".figures"  # how the name of the one with the report's figures ends
DESCRIPTION = "model.json"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def result_file(self) -> Path:
        return self.path / "metrics.json"

    @property
    def log_file(self) -> Path:
        return self.path / "train.log"

    @property
    def curves_file(self) -> Path:
        return self.path / "curves.jsonl"

    @property
    def predictions_file(self) -> Path:
        return self.path / "predictions.csv"

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def best_checkpoint(self) -> Path:
        return self.path / "checkpoints" / "best.ckpt"

    @property
    def last_checkpoint(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    def holds_run(self) -> bool:
        """Tell whether a new run here would replace a config or a model, or go on from another's checkpoint."""
        return self.config_file.exists() or self.holds_weights()

    def holds_weights(self) -> bool:
        return self.last_checkpoint.exists() or (self.model / DESCRIPTION).exists()

    def read_settings(self) -> Settings:
        config = self._read(self.config_file, _parse_config, "Restore it from a copy, or train again.")
        return migrate_settings(_replace_text(config, r"\${", "${"))

    def write_settings(self, settings: Settings) -> None:
        escaped = _replace_text(settings, "${", r"\${")  # or Hydra, given this file, would resolve a user's text
        escaped["groups"] = escaped.pop("groups", {})
        atomic.write_text(
            self.config_file, yaml.dump(escaped, None, yaml.CSafeDumper, sort_keys=False, allow_unicode=True)
        )

    def read_result(self) -> RunResult:
        return self._read(self.result_file, RunResult.from_json, "Resume the run to write it again.")

    def write_result(self, result: RunResult) -> None:
        atomic.write_text(self.result_file, result.to_json())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out. The system lets go when this one dies, however it dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with atomic.blaming(self.path):
                lock = FileLock(self.path / LOCK).acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another process is training in {self.path}. Wait for it, or stop it first.") from None
        with lock:
            for own in (self.path, self.model, self.last_checkpoint.parent):  # other runs may be at work beneath
                atomic.remove_partial_files(own)
            yield

    def remove_event_files(self) -> None:
        for file in [*self.path.glob(f"{EVENTS}*"), *self.path.glob(f"final/{EVENTS}*")]:
            file.unlink()

    def remove_if_empty(self) -> None:
        """Remove the folder that Hydra made for a config that was then refused."""
        with suppress(OSError):
            if [file.name for file in self.path.iterdir()] == [LOCK]:
                with FileLock(self.path / LOCK, blocking=False):
                    (self.path / LOCK).unlink()
            if not self.path.samefile(Path.cwd()):  # the user's shell is in it
                self.path.rmdir()

    def _read(self, file: Path, parse: Callable[[str], Any], cure: str) -> Any:
        try:
            return parse(file.read_text(encoding="utf-8"))
        except (FileNotFoundError, NotADirectoryError):
            raise UserError(f"{self.path} has no {file.name}. Give the run folder that training printed.") from None
        except (ValueError, TypeError, yaml.YAMLError):
            raise UserError(f"{file} is damaged. {cure}") from None


def _parse_config(text: str) -> Settings:
    config = {**yaml.load(text, yaml.CSafeLoader)}
    if not isinstance(config.get("groups"), dict):  # it is written last, and YAML that was cut short still parses
        raise ValueError
    return config


def _replace_text(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: _replace_text(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_text(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) else value
