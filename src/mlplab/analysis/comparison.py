"""Runs set side by side: seeds folded together, ranked on validation rows. Nothing here imports torch."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from mlplab.errors import UserError
from mlplab.runs.folder import RunFolder
from mlplab.runs.result import RunResult
from mlplab.runs.settings import flatten, spelled

Item = TypeVar("Item")

REPEATS = ("seed", "dataset.split_seed")  # runs that differ only in these are repeats of one experiment
NO_BEARING = ("resume", "report", "speed.", "metrics.", "logger")
VALIDATION_ROWS = (
    "folds",
    "dataset.split_seed",
    "dataset.val_size",
    "dataset.test_size",
    "dataset.group",
    "dataset.time",
)
ABSENT = "-"


@dataclass(frozen=True)
class StoredRun:
    folder: RunFolder
    result: RunResult
    settings: dict[str, Any]  # the flat config; the option chosen from each group stands under the group's name


@dataclass(frozen=True)
class Row:
    settings: dict[str, str]
    runs: list[StoredRun]  # the repeats that finished
    attempts: int

    def score(self, split: str, name: str) -> tuple[float, float | None] | None:
        """The mean, and the standard deviation over repeats, or else over a lone run's folds."""
        values = [scores[name] for run in self.runs if name in (scores := getattr(run.result, split))]
        if len(values) < 2:
            spread = self.runs[0].result.val_spread.get(name) if split == "val" else None
            return (values[0], spread) if values else None
        mean = math.fsum(values) / len(values)
        return mean, math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1))


@dataclass(frozen=True)
class Ranking:
    """Runs on the same data with the same monitor, which alone can be ranked together."""

    title: str
    monitor: str
    lower_is_better: bool
    tiebreak: str  # a score that is better when lower
    settings: list[str]  # those that differ
    rows: list[Row]  # best first


@dataclass(frozen=True)
class Comparison:
    rankings: list[Ranking]
    unfinished: list[StoredRun]
    warnings: list[str]
    root: Path  # runs are named from here

    def name(self, run: StoredRun) -> str:
        return os.path.relpath(run.folder.path, self.root) if run.folder.path != self.root else self.root.name


def load_runs(folders: Iterable[Path]) -> list[StoredRun]:
    found: dict[str, None] = {}
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder. Give one that holds runs, such as outputs.")
        for place, children, files in os.walk(folder.absolute()):
            children[:] = sorted((child for child in children if child[0] != "."), key=lambda name: (len(name), name))
            if "metrics.json" in files:
                found[place] = None
                children[:] = (child for child in children if child not in ("model", "checkpoints"))
    return [load_run(RunFolder(Path(place))) for place in found]


def load_run(folder: RunFolder) -> StoredRun:
    try:
        result = folder.read_result()
        config = folder.read_settings() if result.status == "finished" or folder.holds_run() else {}
    except (UserError, OSError) as error:
        return StoredRun(folder, RunResult("failed", str(error)), {})
    settings = {**(config.pop("groups", None) or {}), **flatten(config)}
    if isinstance(hidden := settings.get("model.hidden"), list) and len(hidden) == 1:
        settings["model.hidden"] = hidden[0]  # two spellings of one network
    if result.status == "finished" and "metrics.monitor" not in settings:
        return StoredRun(folder, RunResult("failed", f"{folder.config_file} is damaged."), {})
    return StoredRun(folder, result, settings)


def compare(runs: Sequence[StoredRun], root: Path) -> Comparison:
    on_same_data = _grouped(runs, lambda run: (run.result.data_hash, run.settings.get("metrics.monitor")))
    rankings = [_rank(group) for group in on_same_data if any(run.result.status == "finished" for run in group)]
    warnings = []
    if len({ranking.rows[0].runs[0].result.data_hash for ranking in rankings}) > 1:
        warnings.append("These runs used different data, so they are ranked apart.")
    for ranking in rankings:
        splits = {frozenset(_values(run, VALIDATION_ROWS) for run in row.runs) for row in ranking.rows}
        if len(splits) > 1:
            warnings.append(f"The runs on {ranking.title} were not all validated on the same rows.")
    return Comparison(rankings, [run for run in runs if run.result.status != "finished"], warnings, root)


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _rank(runs: Sequence[StoredRun]) -> Ranking:
    finished = [run for run in runs if run.result.status == "finished"]
    first, names = finished[0], differing(runs)
    names = [name for name in names if name not in REPEATS]
    rows = [row for repeats in _grouped(runs, lambda run: _values(run, names)) if (row := _fold(repeats, names))]
    monitor = first.settings["metrics.monitor"]
    lower_is_better = monitor in first.settings.get("metrics.lower_is_better", ())
    # Unlike the training loss, these mean the same in every run.
    tiebreak = next(
        (name for name in ("log_loss", "mae", "rmse") if name != monitor and name in first.result.val), "loss"
    )

    def badness(row: Row, name: str, sign: int) -> float:
        """To six digits: beyond them lies rounding, which must not decide a tie."""
        return sign * float(f"{score[0]:.6g}") if (score := row.score("val", name)) else math.inf

    rows.sort(key=lambda row: (badness(row, monitor, 1 if lower_is_better else -1), badness(row, tiebreak, 1)))
    data = Path(str(first.settings.get("dataset.path") or first.settings.get("dataset"))).name
    return Ranking(f"{data} ({(first.result.data_hash or '')[:8]})", monitor, lower_is_better, tiebreak, names, rows)


def _fold(repeats: Sequence[StoredRun], names: Sequence[str]) -> Row | None:
    """A seed that was run twice counts once, or the spread would look smaller than it is."""
    by_seed = {_values(run, REPEATS): run for run in repeats if run.result.status == "finished"}
    settings = dict(zip(names, _values(repeats[0], names), strict=True))
    return Row(settings, list(by_seed.values()), len({_values(run, REPEATS) for run in repeats})) if by_seed else None


def differing(runs: Sequence[StoredRun]) -> list[str]:
    """The settings that tell these runs apart, less the inner details of options that are named already."""
    having = Counter(name for run in runs for name in run.settings)
    names = [
        name
        for name in having
        if not name.startswith(NO_BEARING) and any(run.settings.get(name) != runs[0].settings.get(name) for run in runs)
    ]

    def follows_from_option(name: str) -> bool:
        group, dot, _ = name.partition(".")
        is_detail = having[name] < len(runs) or name.endswith(("._target_", ".tasks", ".task", ".betas"))
        if not (dot and is_detail and group in names):
            return False
        return len({_values(run, (group, name)) for run in runs}) == len({_values(run, (group,)) for run in runs})

    return [name for name in names if not follows_from_option(name)]


def _values(run: StoredRun, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(spelled(run.settings[name]) if name in run.settings else ABSENT for name in names)
