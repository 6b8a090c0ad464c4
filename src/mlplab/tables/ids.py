"""Columns of whole numbers that name the rows and measure nothing: saved indexes and ids."""

import re
from itertools import takewhile

import numpy as np

from mlplab.tables.names import unnamed

# What pandas, R, readr and Spark call an index without a name when they save it or read it back.
INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|\.\.\.1|_c0")
ROW_NAME = re.compile(r"(?i:(level_0|index|idx|row([\W_]?(id|nr|no|num|number|index|idx|names?))?)(_\d)?)|X(\.1)?")
_RECORDS = (
    "account|card|case|client|customer|employee|invoice|item|member|movie|order|patient|person|phone|policy|product|"
    "record|serial|student|ticket|transaction|user"
)
ID_NAME = re.compile(
    rf"(?i:(^|[\W_])(u?id|key)$|(^|[\W_])id[\W_]|({_RECORDS})[\W_]?(id|no|nr|num|number)\.?$)|[a-z]I[Dd]$|^[A-Z]ID$|编号|序号"
)
OPEN_NAME = re.compile(r"(?i)(id|no|nr|number|index|row)\.?$")  # also uric acid, Reynolds number and heat index
MIN_ROWS = 10
MOST = 0.9


def index_names(columns: list[str]) -> set[str]:
    """Find the columns that are headed like a saved index: by a program's name for one, or first and by nothing."""
    blank = [name for _, name in takewhile(lambda pair: pair[1] == unnamed(pair[0]), enumerate(columns))]
    has_header = 2 * len(blank) <= len(columns)
    return set(filter(INDEX_NAME.fullmatch, columns)) | set(blank if has_header else ())


def id_reason(name: str, values: np.ndarray, is_first: bool) -> str | None:
    """Say why whole numbers that differ from row to row are an id. Neither the values nor an open name suffice."""
    if is_first and name in ("index", "level_0") and (np.diff(values) == 1).sum() > MOST * len(values):
        return "numbers the rows"  # of several tables that were joined
    if not _are_distinct(values):
        return None
    if ID_NAME.search(name):
        return "differs from row to row"
    steps, low, high = np.diff(values), float(values.min()), float(values.max())
    unbroken = low in (0, 1) and high - low + 1 == len(values)
    from_zero = unbroken or (len(values) >= 200 and 0 <= low <= MIN_ROWS and high < 2 * len(values))
    if is_first and low >= 0 and ROW_NAME.fullmatch(name):
        return "numbers the rows"
    if OPEN_NAME.search(name) and (from_zero or (steps == 1).all()):
        return "numbers the rows"
    return "numbers the rows" if from_zero and (steps > 0).all() else None


def may_be_id(name: str, values: np.ndarray) -> bool:
    """Check for a column that is used, though its name or its close-packed values would suit an id."""
    return _are_distinct(values) and bool(OPEN_NAME.search(name) or values.max() < values.min() + 2 * len(values))


def predicts(values: np.ndarray, targets: np.ndarray, are_classes: bool) -> bool:
    """Check whether the deciles of `values` explain clearly more of a target's variance than chance would."""
    rows = np.flatnonzero(np.isfinite(values) & ~np.isnan(targets).any(1))
    if len(rows) < 2 * MIN_ROWS:
        return False
    rows = np.random.default_rng(0).choice(rows, min(len(rows), 5000), replace=False)
    truth = targets[rows[np.argsort(values[rows])]]
    if are_classes and truth.shape[1] == 1:
        truth = truth == np.unique(truth)
    truth = truth / (np.abs(truth).max() or 1.0)
    deciles = np.array_split(truth - truth.mean(0), 10)
    between = sum(len(part) * np.square(part.mean(0)).sum() for part in deciles)
    return bool(between > min(0.05 + 30 / len(rows), MOST) * len(rows) * truth.var(0).sum())


def _are_distinct(values: np.ndarray) -> bool:
    if len(values) < MIN_ROWS or values.max() + 1 < values.min() + MOST * len(values) or (values[:100] % 1).any():
        return False
    return not (values % 1).any() and len(np.unique(values)) > MOST * len(values)
