"""An encoded value as text again."""

import math

import numpy as np

from mlplab.plurals import counted
from mlplab.tables.schema import Column


def cell(column: Column, value: float) -> str:
    """Format a raw value as the user's table had it."""
    if math.isnan(value):
        return ""
    if labels := column.categories or column.words:
        return labels[int(value)] if value < len(labels) else "(rare)"
    if column.kind == "text":
        return counted(int(value), "character")
    if column.kind == "date":
        return str(np.datetime64(round(value * 86_400), "s")).removesuffix("T00:00:00")
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.5g}"
