"""The content of `metrics.json`."""

import json
import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

Status = Literal["running", "finished", "diverged", "interrupted", "failed", "pruned"]
Scores = dict[str, float]

MIN_SCORED_ROWS = 10  # a score on fewer rows is mostly luck


@dataclass
class RunResult:
    status: Status = "running"
    error: str | None = None
    epochs: int = 0
    best_epochs: list[int] = field(default_factory=list)  # one per member, counted from 1
    train_seconds: float = 0.0
    val: Scores = field(default_factory=dict)  # with folds, the mean over them
    val_spread: Scores = field(default_factory=dict)  # the standard deviation over folds
    test: Scores = field(default_factory=dict)
    by_target: dict[str, dict[str, Scores]] = field(default_factory=dict)  # of several, each one's `val` and `test`
    by_step: list[dict[str, Scores]] = field(default_factory=list)  # a forecast's, and its references', by step ahead
    is_backtest: bool = False  # the scores are a forecaster's, whose members share their validation rows
    references: dict[str, Scores] = field(default_factory=dict)  # what the dataset sets beside the test scores
    scored_rows: dict[str, int] = field(default_factory=dict)  # how many rows `val` and `test` rest on
    missed_classes: dict[str, dict[str, int]] = field(default_factory=dict)  # their `rows`, and those `found`
    networks: list[dict[str, Any]] = field(default_factory=list)  # an ensemble's: `name`, `weight`, `loss`, `settings`
    overlap: str | None = None  # with `init_from`, which held-out rows the earlier run may have trained on
    temperature: float | None = None  # if calibration changed it
    threshold: dict[str, Any] = field(default_factory=dict)  # binary tasks: the choice, and the table it was made from
    parameters: int = 0
    execution: dict[str, Any] = field(default_factory=dict)  # route, device, precision, threads
    data_hash: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    format_version: int = 2  # of the run folder

    @property
    def used_networks(self) -> int:
        return sum(network["weight"] > 0 for network in self.networks)

    def too_few_rows(self) -> dict[str, int]:
        """Count the rows of the splits that have only a handful."""
        return {split: rows for split, rows in self.scored_rows.items() if 0 < rows < MIN_SCORED_ROWS}

    def reliable(self, split: Literal["val", "test"]) -> Scores:
        """Return a split's scores, or none if it has only a handful of rows."""
        return {} if split in self.too_few_rows() else getattr(self, split)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n"

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**{"format_version": 1, **json.loads(text)})


def defined(scores: Scores) -> Scores:
    """Leave out the scores that are undefined on these rows, since JSON has no NaN."""
    return {name: score for name, score in scores.items() if math.isfinite(score)}
