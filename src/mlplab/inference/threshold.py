"""The decision threshold of a binary classifier, chosen on held-out rows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

DEFAULT = 0.5
TABLE_THRESHOLDS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
MARGIN = 0.05  # fraction of the gap between two probabilities kept clear, so that rounding flips no decision


@dataclass(frozen=True)
class Aim:
    """The objective for the threshold. Config validation allows at most one."""

    fixed: float | None = None
    f1: bool = False
    recall: float | None = None
    precision: float | None = None
    costs: tuple[float, float] | None = None  # (false negative, false positive)

    @classmethod
    def of(cls, setting: float | str | Mapping[str, float | None]) -> Self:
        if not isinstance(setting, Mapping):
            return cls(f1=True) if isinstance(setting, str) else cls(fixed=setting)
        miss, false_alarm = setting["miss_cost"], setting["false_alarm_cost"]
        costs = (miss or 1, false_alarm or 1) if miss or false_alarm else None
        return cls(recall=setting["recall"], precision=setting["precision"], costs=costs)

    @property
    def needs_rows(self) -> bool:
        return bool(self.f1 or self.recall or self.precision or self.costs)

    @property
    def prior(self) -> float:
        """The threshold without data, and the tie-break with it. For costs it is the Bayes-optimal one."""
        return self.costs[1] / sum(self.costs) if self.costs else self.fixed or DEFAULT

    def __str__(self) -> str:
        if self.costs:
            return f"least cost, with a miss at {self.costs[0]:g} and a false alarm at {self.costs[1]:g}"
        if self.recall or self.precision:
            return f"{'recall' if self.recall else 'precision'} of at least {self.recall or self.precision:g}"
        return "best F1" if self.f1 else "fixed" if self.fixed else "default"


@dataclass(frozen=True)
class Choice:
    """The `threshold` entry of metrics.json. Every count and score is of the held-out rows."""

    value: float
    positive: str
    aim: str
    remark: str  # the aim's score with its interval, or why the aim was not met
    table: list[dict[str, float]]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class HeldOut:
    """Held-out rows' probabilities, sorted within each class, with the running totals of their weights."""

    def __init__(self, probabilities: np.ndarray, positive: np.ndarray, weights: np.ndarray | None) -> None:
        self.probabilities = probabilities
        weights = np.ones(len(positive), dtype=int) if weights is None else weights
        # One row's worth of weight, such that totals in it are effective numbers of rows.
        self.unit = float(np.square(weights[positive], dtype=float).sum() / weights[positive].sum())
        order = probabilities.argsort()
        by_class = (order[rows[order]] for rows in (positive, ~positive))
        self.classes = [(probabilities[rows], np.append(0, weights[rows].cumsum())) for rows in by_class]

    def counts(self, thresholds: np.ndarray) -> list[np.ndarray]:
        """Return the positives under and from each threshold, then the negatives."""
        under = [(totals[ordered.searchsorted(thresholds)], totals[-1]) for ordered, totals in self.classes]
        return [part for below, total in under for part in (below, total - below)]


def choose(
    aim: Aim, probabilities: np.ndarray, positive: np.ndarray, label: str, weights: np.ndarray | None = None
) -> Choice:
    if positive.all() or not positive.any():
        remark = "The held-out rows lack a class, so the aim was not used. Try folds=5." if aim.needs_rows else ""
        return Choice(aim.prior, label, str(aim), remark, [])
    rows = HeldOut(probabilities, positive, weights)
    value = _best(aim, rows) if aim.needs_rows else aim.prior
    thresholds = np.unique([*(fixed for fixed in TABLE_THRESHOLDS if fixed <= probabilities.max()), value])
    columns = _scores_at(thresholds, aim, rows)
    table = [{name: values[row].item() for name, values in columns.items()} for row in range(len(thresholds))]
    return Choice(value, label, str(aim), _remark(aim, table[thresholds.searchsorted(value)], rows.unit), table)


def _scores_at(thresholds: np.ndarray, aim: Aim, rows: HeldOut) -> dict[str, Any]:
    """Compute the columns of the threshold table."""
    fn, tp, _, fp = rows.counts(thresholds)
    scores = {
        "precision": tp / np.maximum(tp + fp, 1e-300),
        "recall": tp / (tp + fn),
        "f1": 2 * tp / (2 * tp + fn + fp),
    }
    cost = {"cost": aim.costs[0] * fn + aim.costs[1] * fp} if aim.costs else {}
    return {"threshold": thresholds, **scores, "found": tp, "missed": fn, "false_alarms": fp, **cost}


def _best(aim: Aim, rows: HeldOut) -> float:
    """Find the best threshold. One candidate for each gap between neighbouring probabilities is enough."""
    edges = np.unique(np.append(rows.probabilities, [0, 1]))
    low, high = edges[:-1], edges[1:]
    thresholds = np.clip(aim.prior, low + MARGIN * (high - low), high - MARGIN * (high - low))
    thresholds = np.where((low < aim.prior) & (aim.prior < high), aim.prior, thresholds)
    scores = _scores_at(thresholds, aim, rows)
    if aim.costs:
        criteria = [-scores["cost"]]
    elif aim.recall:
        criteria = [np.minimum(scores["recall"], aim.recall), scores["precision"], scores["recall"]]
    elif aim.precision:
        criteria = [np.minimum(scores["precision"], aim.precision), scores["recall"], scores["precision"]]
    else:
        criteria = [scores["f1"]]
    return float(thresholds[np.lexsort([-abs(thresholds - aim.prior), *reversed(criteria)])[-1]])


def _remark(aim: Aim, row: Mapping[str, float], unit: float) -> str:
    if not (wanted := aim.recall or aim.precision):
        return ""
    name, errors = ("recall", "missed") if aim.recall else ("precision", "false_alarms")
    found, total = row["found"], row["found"] + row[errors]
    low, high = share_interval(round(found / unit), round(total / unit))
    reached = (
        f"Held-out {name} is {row[name]:.3f} ({found:,.7g} of {total:,.7g}; 95% interval {low:.3f} to {high:.3f})."
    )
    return reached if row[name] >= wanted else f"No threshold reaches {wanted:g}, so this is the nearest. {reached}"


def share_interval(hits: int, total: int) -> tuple[float, float]:
    """Return Wilson's 95% interval for a proportion, which is also valid at 0% and 100%."""
    from scipy.stats import binomtest

    low, high = binomtest(hits, total).proportion_ci(method="wilson") if total else (0, 1)
    return float(low), float(high)
