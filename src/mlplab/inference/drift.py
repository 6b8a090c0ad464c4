"""Drift: the columns of new rows whose distribution is no longer that of training."""

from dataclasses import dataclass

import numpy as np

from mlplab.nn.column_summary import BLANK, UNKNOWN, ColumnSummary
from mlplab.plurals import counted
from mlplab.tables.cell_text import cell
from mlplab.tables.names import listed

FALSE_ALARMS = 0.01  # the chance that a fresh sample of the training data has any column named
MIN_SHIFT = 0.2  # Cohen's h: from 50% of the rows to 60%, or from none to 1%


@dataclass(frozen=True)
class MovedColumn:
    column: str
    shift: float  # Cohen's h, from 0 to pi
    change: str  # its largest one, in words


@dataclass(frozen=True)
class Drift:
    rows: int
    moved: list[MovedColumn]  # the largest shift first

    def __str__(self) -> str:
        if not self.moved:
            return f"No column has moved since training, as far as {counted(self.rows, 'row')} can show."
        lines = [f"  {each.column}: {each.change}" for each in self.moved]
        return "\n".join([f"{counted(len(lines), 'column')} moved since training:", *lines])


class DriftCounter:
    """Counts rows as they stream by, and then tests each of the summary's shares with Fisher's exact test."""

    def __init__(self, summary: ColumnSummary) -> None:
        self.summary, self.rows = summary, 0
        self.counts = np.zeros(summary.shares.shape, dtype=np.int64)

    def add(self, raw: np.ndarray) -> None:
        self.rows += len(raw)
        self.counts += self.summary.counts(raw)

    def drift(self) -> Drift:
        summary, rows = self.summary, int(self.summary.rows)
        before, now = summary.shares.double().numpy().clip(0, 1), self.counts / max(self.rows, 1)
        shifts = 2 * (np.arcsin(now**0.5) - np.arcsin(before**0.5))
        shifts[summary.is_category, UNKNOWN] = shifts[summary.is_category, UNKNOWN].clip(0)  # its share is a bound
        shifts = np.abs(shifts) * (np.abs(shifts) >= MIN_SHIFT) * (self.rows > 0)
        if (large := shifts > 0).any():
            from scipy.stats import hypergeom

            new, old = self.counts[large], (before[large] * rows).round().astype(int)
            urn = hypergeom(self.rows + rows, new + old, self.rows)
            shifts[large] *= 2 * np.minimum(urn.cdf(new), urn.sf(new - 1)) < FALSE_ALARMS / shifts.size
        moved = []
        for at in np.argsort(-shifts.max(1), kind="stable")[: shifts.any(1).sum()]:
            place = (np.abs(now[at] - before[at]) * (shifts[at] > 0)).argmax()
            change = f"{now[at, place]:.0%} of the rows {self._which(at, place)}, against {before[at, place]:.0%}"
            moved.append(MovedColumn(summary.schema.inputs[at].name, float(shifts[at].max()), f"{change} in training"))
        return Drift(self.rows, moved)

    def _which(self, at: int, place: int) -> str:
        column = self.summary.schema.inputs[at]
        if place == BLANK:
            return "are blank"
        value = cell(column, float(self.summary.points[at, place]))
        if self.summary.is_category[at]:
            if place == UNKNOWN:
                return "have a rare or new category"
            alike = (column.categories or column.words)[place::UNKNOWN]
            return f"are {value!r}" if len(alike) == 1 else f"are one of {listed(map(repr, alike), 4)}"
        return f"are no later than {value}" if column.kind == "date" else f"are at most {value}"
