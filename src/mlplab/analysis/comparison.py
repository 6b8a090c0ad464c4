"""Runs ranked by validation score, with repeats over seeds averaged. Nothing here imports torch."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from mlplab.errors import UserError
from mlplab.plurals import counted
from mlplab.runs.folder import RunFolder
from mlplab.runs.result import RunResult
from mlplab.runs.settings import FILE_KEYS, flatten, spelled

Item = TypeVar("Item")

SEED_SETTINGS = ("seed", "dataset.split_seed")  # runs that differ only in these are repeats of one experiment
IGNORED_SETTINGS = ("resume", "report", "speed.", "metrics.", "logger", *FILE_KEYS)
SPLIT_SETTINGS = ("folds", *(f"dataset.{key}" for key in ("split_seed", "val_size", "test_size", "group", "time")))
ABSENT = "-"


@dataclass(frozen=True)
class StoredRun:
    folder: RunFolder
    result: RunResult
    settings: dict[str, Any]  # the flat config; the option chosen from each group is under the group's name


@dataclass(frozen=True)
class Row:
    settings: dict[str, str]
    runs: list[StoredRun]  # the repeats that finished
    attempts: int

    def score(self, split: str, name: str) -> tuple[float, float | None] | None:
        """Return the mean and the standard deviation over repeats, or else over a single run's folds."""
        values = [scores[name] for run in self.runs if name in (scores := getattr(run.result, split))]
        if len(values) < 2:
            spread = self.runs[0].result.val_spread.get(name) if split == "val" else None
            return (values[0], spread) if values else None
        mean = math.fsum(values) / len(values)
        return mean, math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1))


@dataclass(frozen=True)
class Ranking:
    """Runs that can be ranked together: they share their data and their monitor."""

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
    root: Path  # run names are relative to it

    def name(self, run: StoredRun) -> str:
        return os.path.relpath(run.folder.path, self.root) if run.folder.path != self.root else self.root.name


def load_runs(folders: Iterable[Path]) -> list[StoredRun]:
    found: dict[str, None] = {}
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder. Give one that holds runs, such as outputs.")
        for path, children, files in os.walk(folder.absolute()):
            children[:] = sorted((child for child in children if child[0] != "."), key=lambda name: (len(name), name))
            if "metrics.json" in files:
                found[path] = None
                children[:] = (child for child in children if child not in ("model", "checkpoints"))
    return [load_run(RunFolder(Path(path))) for path in found]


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
        splits = {frozenset(_values(run, SPLIT_SETTINGS) for run in row.runs) for row in ranking.rows}
        if len(splits) > 1:
            warnings.append(f"The runs on {ranking.title} were not all validated on the same rows.")
        few = {split: n for row in ranking.rows for run in row.runs for split, n in run.result.too_few_rows().items()}
        for split, rows in few.items():
            counts = counted(rows, "validation row" if split == "val" else "test row")
            warnings.append(f"Runs on {ranking.title} have only {counts}, so those scores are mostly luck.")
    return Comparison(rankings, [run for run in runs if run.result.status != "finished"], warnings, root)


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _rank(runs: Sequence[StoredRun]) -> Ranking:
    first = next(run for run in runs if run.result.status == "finished")
    names = [name for name in _differing_settings(runs) if name not in SEED_SETTINGS]
    rows = [row for repeats in _grouped(runs, lambda run: _values(run, names)) if (row := _merge(repeats, names))]
    monitor = first.settings["metrics.monitor"]
    lower_is_better = monitor in first.settings.get("metrics.lower_is_better", ())
    # Unlike the training loss, these mean the same in every run.
    tiebreak = next(
        (name for name in ("log_loss", "mae", "rmse") if name != monitor and name in first.result.val), "loss"
    )

    def sort_key(row: Row, name: str, sign: int) -> float:
        """Round the score to six digits, so that float noise cannot break a tie."""
        return sign * float(f"{score[0]:.6g}") if (score := row.score("val", name)) else math.inf

    rows.sort(key=lambda row: (sort_key(row, monitor, 1 if lower_is_better else -1), sort_key(row, tiebreak, 1)))
    data = Path(str(first.settings.get("dataset.path") or first.settings.get("dataset"))).name
    return Ranking(f"{data} ({(first.result.data_hash or '')[:8]})", monitor, lower_is_better, tiebreak, names, rows)


def _merge(repeats: Sequence[StoredRun], names: Sequence[str]) -> Row | None:
    """Merge repeats into one row. A seed that was run twice counts once, or the spread would look too small."""
    by_seed = {_values(run, SEED_SETTINGS): run for run in repeats if run.result.status == "finished"}
    settings = dict(zip(names, _values(repeats[0], names), strict=True))
    attempts = len({_values(run, SEED_SETTINGS) for run in repeats})
    return Row(settings, list(by_seed.values()), attempts) if by_seed else None


def _differing_settings(runs: Sequence[StoredRun]) -> list[str]:
    """List the settings that differ between runs, except those that follow from a differing group option."""
    counts = Counter(name for run in runs for name in run.settings)
    names = [name for name in counts if not name.startswith(IGNORED_SETTINGS)]
    names = [name for name in names if any(run.settings.get(name) != runs[0].settings.get(name) for run in runs)]

    def follows_from_option(name: str) -> bool:
        group, dot, _ = name.partition(".")
        is_detail = counts[name] < len(runs) or name.endswith(("._target_", ".tasks", ".task", ".betas"))
        if not (dot and is_detail and group in names):
            return False
        return len({_values(run, (group, name)) for run in runs}) == len({_values(run, (group,)) for run in runs})

    return [name for name in names if not follows_from_option(name)]


def _values(run: StoredRun, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(spelled(run.settings[name]) if name in run.settings else ABSENT for name in names)
