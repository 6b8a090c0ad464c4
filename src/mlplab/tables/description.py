"""The printed summary of each column's inferred kind."""

import shlex
import shutil
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import get_args

import numpy as np
import polars as pl

from mlplab.tables.cells import tidy
from mlplab.tables.kinds import Unused
from mlplab.tables.labelled import LabelledTable
from mlplab.tables.names import listed
from mlplab.tables.schema import Column, Kind
from mlplab.tables.zones import AS_WRITTEN

Line = tuple[str, str]
MAX_NAMES = 12
MAX_ADVICE = 4
NBSP = "\xa0"


def column_lines(table: LabelledTable) -> list[Line]:
    targets = table.schema.targets
    lines = [("task", f"{table.task} ({table.task_reason})")]
    lines.append(("target", listed(_target(column, table.targets[:, at]) for at, column in enumerate(targets))))
    for kind in get_args(Kind):
        own = [at for at, column in enumerate(table.schema.inputs) if column.kind == kind]
        # Columns whose cells were reinterpreted come first, so that a long list cannot hide them.
        own.sort(key=lambda at: not table.schema.inputs[at].clock)
        if own:
            shown = [_input(table.schema.inputs[at], table.inputs[:, at]) for at in own[:MAX_NAMES]]
            lines.append((kind, listed(shown + [""] * (len(own) - len(shown)), MAX_NAMES)))
    if table.blanked:
        cells = (f"{name} ({n:,}: {', '.join(map(repr, words))})" for name, (n, words) in table.blanked.items())
        lines.append(("as blank", listed(cells, MAX_NAMES)))
    if table.unknown:
        counts = listed((f"{name} ({count:,})" for name, count in table.unknown.items()), MAX_NAMES)
        lines.append(("unknown", f"categories that are new to the model count as unknown: {counts}"))
    if respelled := [text for column in (*targets, *table.schema.inputs) if (text := _respelled(column))]:
        lines.append(("respelled", f"{listed(respelled, MAX_NAMES)}: counted with the usual spelling"))
    lines += [("left out", text) for text in left_out(table.unused)]
    return lines + [("advice", text) for text in (*_id_advice(table), *_reading_advice(table))]


def left_out(unused: Iterable[Unused]) -> list[str]:
    reasons = defaultdict(list)
    for column in unused:
        reasons[f"{column.kind}: {column.reason}"].append(column.name)
    return [f"{listed(names, MAX_NAMES)} ({reason})" for reason, names in reasons.items()]


def _id_advice(table: LabelledTable) -> list[str]:
    used = {column.name for column in table.schema.inputs}
    kept = "{} predicts the target and is used. If it is an id, set dataset.drop={}"
    left = "{} is left out, but predicts the target. If it is a measurement, set dataset.numbers={}"
    names = sorted(table.doubtful, key=used.__contains__)
    advice = [(kept if name in used else left).format(name, shlex.quote(name)) for name in names[:MAX_ADVICE]]
    return [*advice, f"The same doubt holds for {listed(names[MAX_ADVICE:])}"] if names[MAX_ADVICE:] else advice


def _reading_advice(table: LabelledTable) -> list[str]:
    advice = []
    if table.two_readings:
        advice.append(f"5:30 in {listed(table.two_readings)} is read as hours. For minutes, set +dataset.clock=m:ss")
    for target in table.schema.targets:
        folded = Counter(map(str.casefold, target.categories))
        if alike := [repr(label) for label in target.categories if folded[label.casefold()] > 1]:
            advice.append(f"The classes {listed(alike)} differ only in case. If they are one, spell them alike")
    return advice


def laid_out(lines: Iterable[Line]) -> str:
    width = min(max(shutil.get_terminal_size((120, 0)).columns, 60), 120)
    printable = ((label, "".join(c if c.isprintable() else NBSP for c in text)) for label, text in lines)
    wrap = textwrap.TextWrapper(width - 10, break_long_words=False, break_on_hyphens=False).wrap
    return "\n".join(f"{label:<10}" + f"\n{'':<10}".join(wrap(text)) for label, text in printable).replace(NBSP, " ")


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"


def _target(column: Column, values: np.ndarray) -> str:
    values = values[~np.isnan(values)]
    if not column.categories:
        unit = " seconds" if column.clock else ""
        return f"{column.name} ({values.min():,.6g} to {values.max():,.6g}{unit}{_reinterpreted(column)})"
    shares = np.bincount(values.astype(int), minlength=len(column.categories)) / len(values)
    classes = (f"{label}: {percent(share)}" for label, share in zip(column.categories, shares, strict=True))
    return f"{column.name} ({listed(classes, 6)})"


def _input(column: Column, values: np.ndarray) -> str:
    facts = [column.unit] if column.unit else []
    if column.clock:
        facts.append(f"{column.clock} as seconds")
    if column.zone not in (None, AS_WRITTEN):
        facts.append(f"zone {column.zone}")
    if column.kind == "category":
        rare = np.count_nonzero(values == len(column.categories))
        facts.append(f"{len(column.categories):,}" + (f", {percent(rare / len(values))} rare" if rare else ""))
    if blank := np.count_nonzero(np.isnan(values)):
        facts.append(f"{blank:,} blank")
    return (f"{column.name} ({', '.join(facts)})" if facts else column.name).replace(" ", NBSP)


def _respelled(column: Column) -> str:
    """Name the spellings that were merged into a category and differ from it by more than padding."""
    if not column.categories or not column.aliases:
        return ""
    others = sorted(set(tidy(pl.Series(column.aliases)).drop_nulls()).difference(column.categories))
    return f"{column.name} ({listed(map(repr, others), 3)})" if others else ""


def _reinterpreted(column: Column) -> str:
    return f"; {listed(map(repr, column.blanks), 3)} read as blank" if column.blanks else ""
