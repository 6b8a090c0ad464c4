"""A comparison as text for the terminal, or as CSV."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Sequence

from rich.cells import cell_len

from mlplab import spreadsheets
from mlplab.analysis.comparison import Comparison, Ranking, Row, StoredRun
from mlplab.errors import first_line

MAX_NAMED = 5  # runs, for each cause of failure
CONTROL_CHARACTERS = dict.fromkeys([*range(32), *range(127, 160)], " ")


def as_text(comparison: Comparison, test: bool = False, max_rows: int | None = None) -> str:
    blocks = []
    for ranking in comparison.rankings:
        header, *rows = text_rows(ranking, test)
        named = [[*cells, _names(comparison, row.runs, 1)] for cells, row in zip(rows, ranking.rows, strict=True)]
        lines = [
            f"{ranking.title}, ranked by validation {ranking.monitor}",
            *_aligned([[*header, "folder"], *named[:max_rows]]),
        ]
        if max_rows and len(rows) > max_rows:
            lines.append(f"{len(rows) - max_rows:,} more rows: mlplab compare shows them all.")
        blocks.append(lines)
    blocks.append(remarks(comparison, max_rows))
    return "\n\n".join("\n".join(line.translate(CONTROL_CHARACTERS) for line in lines) for lines in blocks if lines)


def text_rows(ranking: Ranking, test: bool = False) -> list[list[str]]:
    """Return the header, then the cells of each row."""
    scores = [("val", ranking.monitor), ("val", ranking.tiebreak)]
    if test:
        scores.append(("test", ranking.monitor))
    header = [*ranking.settings, *(f"{split} {name}" for split, name in scores), "runs"]
    return [
        header,
        *([*row.settings.values(), *(_score(row, *score) for score in scores), _count(row)] for row in ranking.rows),
    ]


def remarks(comparison: Comparison, limit: int | None = None) -> list[str]:
    """List the warnings, then the unfinished runs grouped by cause."""
    causes = defaultdict(list)
    for run in comparison.unfinished:
        causes[run.result.status, first_line(run.result.error or "")].append(run)
    lines = [
        f"{status.capitalize()} ({_names(comparison, runs, MAX_NAMED)})" + (f": {error}" if error else "")
        for (status, error), runs in causes.items()
    ]
    left_out = [f"{len(lines) - limit:,} more: mlplab compare lists them all."] if limit and len(lines) > limit else []
    return [*(f"Warning: {warning}" for warning in comparison.warnings), *lines[:limit], *left_out]


def _names(comparison: Comparison, runs: Sequence[StoredRun], limit: int) -> str:
    named = ", ".join(map(comparison.name, runs[:limit]))
    return named if len(runs) <= limit else f"{named} and {len(runs) - limit:,} more"


def _count(row: Row) -> str:
    return str(len(row.runs)) if len(row.runs) == row.attempts else f"{len(row.runs)} of {row.attempts}"


def _score(row: Row, split: str, name: str) -> str:
    if not (score := row.score(split, name)):
        return "-"
    size = abs(score[0])
    style = ".1e" if 0 < size < 1e-3 else ".4f" if size < 1000 else ",.0f"
    return " ± ".join(format(value, style) for value in score if value is not None)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Pad the cells into columns. Rich's tables take seconds for a thousand rows, and truncate cells in a pipe."""
    widths = [max(map(cell_len, column)) + 2 for column in zip(*rows, strict=True)]
    return [
        "".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in rows
    ]


def as_csv(comparison: Comparison, test: bool = False) -> str:
    """Format every score, unrounded, as CSV. Unfinished runs follow the ranked rows."""
    settings = list(dict.fromkeys(name for ranking in comparison.rankings for name in ranking.settings))
    lines: list[dict[str, object]] = []
    for ranking in comparison.rankings:
        for rank, row in enumerate(ranking.rows, 1):
            line = {"data": ranking.title, "rank": rank, **_describe(comparison, row.runs, settings)}
            for split in ("val", "test") if test else ("val",):
                for name in Counter(name for run in row.runs for name in getattr(run.result, split)):
                    line[f"{split}_{name}"], line[f"{split}_{name}_spread"] = row.score(split, name) or (None, None)
            lines.append(line)
    lines += ({**_describe(comparison, [run], settings), "error": run.result.error} for run in comparison.unfinished)
    columns = list(dict.fromkeys(name for line in lines for name in line))
    output = io.StringIO()
    cells: list[Sequence[object]] = [columns, *([line.get(name) for name in columns] for line in lines)]
    csv.writer(output).writerows([spreadsheets.as_text(c) if isinstance(c, str) else c for c in row] for row in cells)
    return output.getvalue()


def _describe(comparison: Comparison, runs: Sequence[StoredRun], settings: Sequence[str]) -> dict[str, object]:
    return {
        **{name: runs[0].settings.get(name) for name in settings},
        "status": runs[0].result.status,
        "runs": len(runs),
        "folders": " ".join(map(comparison.name, runs)),
    }
