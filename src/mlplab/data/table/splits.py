"""Splits by group and by time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from mlplab.data.splits import Split, deal_folds, hold_out
from mlplab.errors import UserError
from mlplab.tables.cells import tidy


def group_keys(cells: pl.Series) -> pl.Series:
    """Normalise group labels, so that 7 and 7.0, or Ann and ANN, are one group."""
    return tidy(cells).str.to_lowercase().str.replace(r"^0*([0-9]+)(\.0*)?$", "$1")


def number_groups(keys: pl.Series) -> np.ndarray:
    """Number the groups from 0. A row without a group gets one of its own."""
    groups = keys.rank("dense").cast(pl.Int64).fill_null(0).to_numpy(writable=True) - 1
    blank = groups < 0
    groups[blank] = groups.max() + 1 + np.arange(blank.sum())
    return groups


def _share(size: float, rows: np.ndarray, setting: str) -> float:
    if size >= len(rows):
        raise UserError(f"{setting}={size} leaves none of {len(rows)} rows to train on. Lower it, or add rows.")
    return size / len(rows) if size >= 1 else size


@dataclass(frozen=True)
class ByGroup:
    """A splitter that keeps each group on one side, stratified by the rarest class in the group."""

    groups: np.ndarray  # each row's group, numbered from 0
    strata: np.ndarray
    seed: int

    def max_folds(self, rows: np.ndarray) -> int:
        return len(np.unique(self.groups[rows]))

    def hold_out(self, rows: np.ndarray, size: float, setting: str) -> Split:
        if not size:
            return Split(rows, rows[:0])
        groups, strata = self._groups_and_strata(rows, 2, setting)
        share = min(_share(size, rows, setting), 1 - 1 / len(groups))
        held = hold_out(groups, strata, share, self.seed, setting).val
        if not len(held):  # each group was the only one of its class
            held = hold_out(groups, np.zeros_like(strata), share, self.seed, setting).val
        return self._rows_of(held, rows)

    def folds(self, rows: np.ndarray, folds: int, size: float) -> list[Split]:
        groups, strata = self._groups_and_strata(rows, folds, f"folds={folds}")
        return [self._rows_of(split.val, rows) for split in deal_folds(groups, strata, folds, self.seed)]

    def _groups_and_strata(self, rows: np.ndarray, needed: int, setting: str) -> tuple[np.ndarray, np.ndarray]:
        groups = np.unique(self.groups[rows])
        if len(groups) < needed:
            raise UserError(
                f"dataset.group leaves {len(groups)} of the {needed} groups that {setting} needs. "
                "Choose a column with more values, or hold fewer rows out."
            )
        rarity = np.argsort(np.argsort(np.bincount(self.strata[rows]), kind="stable"))
        strata = np.full(self.groups.max() + 1, len(rarity))
        np.minimum.at(strata, self.groups[rows], rarity[self.strata[rows]])
        return groups, strata

    def _rows_of(self, held: np.ndarray, rows: np.ndarray) -> Split:
        is_held = np.isin(self.groups[rows], held)
        return Split(rows[~is_held], rows[is_held])


@dataclass(frozen=True)
class ByTime:
    """A splitter that holds out the rows from some time on, and trains on earlier ones. Ties stay together.

    With groups, a held-out row must also belong to a group that began after that time.
    """

    times: np.ndarray
    starts: np.ndarray  # the first time of each row's group; without groups, the row's own

    @classmethod
    def of(cls, times: np.ndarray, groups: np.ndarray | None) -> Self:
        if groups is None:
            return cls(times, times)
        first = np.full(groups.max() + 1, np.inf)
        np.minimum.at(first, groups, times)
        return cls(times, first[groups])

    def max_folds(self, rows: np.ndarray) -> int:
        return len(np.unique(self.starts[rows])) - 1

    def hold_out(self, rows: np.ndarray, size: float, setting: str) -> Split:
        return self._windows(rows, 1, _share(size, rows, setting), setting)[0] if size else Split(rows, rows[:0])

    def folds(self, rows: np.ndarray, folds: int, size: float) -> list[Split]:
        """Cut the held-out span into consecutive windows. Each validates a member that trains on all earlier rows."""
        return self._windows(rows, folds, _share(size, rows, "dataset.val_size"), f"folds={folds}")

    def _windows(self, rows: np.ndarray, count: int, share: float, setting: str) -> list[Split]:
        times, starts = self.times[rows], self.starts[rows]
        moments, sizes = np.unique(starts, return_counts=True)
        if len(moments) <= count:
            what = "times" if self.starts is self.times else "times at which a group begins"
            raise UserError(
                f"dataset.time leaves {len(moments)} of the {count + 1} different {what} that {setting} needs. "
                "Choose a finer time column, or hold fewer rows out."
            )
        before = np.cumsum(sizes) - sizes
        splits, limit, end = [], len(moments), np.inf
        for window in reversed(range(count)):
            nearest = np.abs(before - len(rows) * (1 - share + share * window / count)).argmin()
            limit = int(np.clip(nearest, window + 1, limit - 1))
            splits.append(Split(rows[times < moments[limit]], rows[(starts >= moments[limit]) & (starts < end)]))
            end = moments[limit]
        return splits[::-1]
