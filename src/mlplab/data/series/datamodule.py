"""The user's own series, one or many in a long table, as the windows of a backtest."""

import hashlib
import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from mlplab.config.schema import Config
from mlplab.data.folds import Fold
from mlplab.data.series import recipe
from mlplab.data.series.backtest import Backtest, Origins, Size, scored_origins, training_origins
from mlplab.data.series.reading import SeriesChoices, read_panel
from mlplab.data.splits import Split
from mlplab.data.table.files import MIN_ROWS, FileDataModule, FileRows, Names, as_names
from mlplab.errors import UserError
from mlplab.nn.forecast_head import Targets
from mlplab.nn.model import Part, in_chunks
from mlplab.nn.window_features import WindowFeatures, feature_count
from mlplab.nn.window_scaling import Scaling, cleaned, scaling_of
from mlplab.plurals import counted
from mlplab.tables.description import Line
from mlplab.tables.naive import naive_errors
from mlplab.tables.panel import Panel
from mlplab.tables.schema import Schema
from mlplab.tables.steps import describe_step
from mlplab.tables.windows import cut, future, window_columns

PARTS = ("train", "val", "test", "final")


@dataclass
class Windows:
    """Stands in for a tensor of raw rows, and cuts each when it is asked for."""

    panel: Panel
    origins: Origins

    def __len__(self) -> int:
        return len(self.origins.positions)

    def __getitem__(self, rows: Tensor | np.ndarray) -> Tensor:
        panel, (positions, visible) = self.panel, (own[np.asarray(rows)] for own in self.origins)
        return torch.from_numpy(cut(panel, panel.owners(positions), positions, panel.series.window, visible))

    def index_select(self, dim: int, rows: Tensor) -> Tensor:
        return self[rows]

    @property
    def nbytes(self) -> int:
        return self.panel.values.nbytes + self.panel.varying.nbytes


@dataclass(kw_only=True)
class SeriesRows(FileRows):
    """Each row is a window. Its targets are those of `forecast_head.Targets`."""

    windows: Windows
    backtest: Backtest
    parts: dict[str, np.ndarray]  # the rows of each of PARTS. `final` trains the saved model, through the last step

    @cached_property
    def digest(self) -> str:
        panel = self.windows.panel
        digest = hashlib.sha256(repr([panel.series.horizon, panel.series.season]).encode())  # they define the scores
        for array in (panel.starts, panel.first_times, panel.values, panel.varying, panel.constant):
            digest.update(np.ascontiguousarray(array).tobytes())
        return digest.hexdigest()[:16]


class Series(FileDataModule):
    rows: SeriesRows

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        target: Names = None,
        time: str | None = None,
        *,
        group: str | None = None,
        horizon: int | None = None,
        known: Names = None,
        drop: Names = None,
        categories: Names = None,
        window: int | None = None,
        season: int | None = None,
        step: str | None = None,
        drop_spikes: bool = True,
        val_size: Size = "auto",
        test_size: Size = "auto",
        **settings: Any,
    ) -> None:
        super().__init__(path, target, time, **settings)
        self.horizon, self.window, self.season, self.sizes = horizon, window, season, (val_size, test_size)
        self.is_plain = not (group or horizon or known)
        self.drop_spikes = drop_spikes
        self.choices = SeriesChoices(
            self.targets,
            time,
            group,
            known=as_names(known),
            drop=as_names(drop),
            categories=as_names(categories),
            by_row=step == "row",
            uses_others=not self.is_plain,
        )

    def load(self) -> SeriesRows:
        if self.earlier_schema:
            raise UserError("init_from does not take a series, whose model learns from all its past. Train it anew.")
        frame = self.read()
        file_line, file_columns = self.file_line(frame), tuple(frame.columns)
        target, panel, lines = read_panel(frame, self.choices, self.options)
        del frame
        if (count := int((~np.isnan(panel.values)).sum())) < MIN_ROWS:
            raise UserError(f"Forecasting needs {MIN_ROWS} values, and {target.name!r} has {count}. Add rows.")
        panel.series = recipe.completed(panel, self.horizon, self.window, self.season, self.is_plain)
        panel.series = replace(panel.series, drops_spikes=self.drop_spikes and panel.series.drops_spikes)
        schema = Schema(window_columns(target.name, panel.series), (target,), None, file_columns, panel.series)
        backtest, width = Backtest.of(panel, *self.sizes), schema.width + feature_count(schema)
        origins = [
            training_origins(panel, backtest.val_from, width),
            scored_origins(panel, backtest.val_from, backtest.test_from),
            scored_origins(panel, backtest.test_from, backtest.end),
            training_origins(panel, np.inf, width),
        ]
        if len(origins[0].positions) < 2 or origins[3].visible.max() < panel.series.horizon:
            raise UserError(
                f"No series is long enough to learn {counted(panel.series.horizon, 'step')} ahead before its backtest. "
                "Lower dataset.horizon, or add rows."
            )
        windows = Windows(panel, Origins(*map(np.concatenate, zip(*origins, strict=True))))
        parts = np.split(np.arange(len(windows)), np.cumsum([len(own.positions) for own in origins[:-1]]))
        return SeriesRows(
            schema,
            cast(Tensor, windows),
            _targets(windows),
            lines=[file_line, *_series_lines(target.name, panel, self.is_plain), *lines],
            windows=windows,
            backtest=backtest,
            parts=dict(zip(PARTS, parts, strict=True)),
        )

    @cached_property
    def test_rows(self) -> np.ndarray:
        return self.rows.parts["test"]

    def splits(self, folds: int) -> list[Split]:
        """Give every member the same rows. They differ by their seeds."""
        return [Split(self.rows.parts["train"], self.rows.parts["val"])] * folds

    def fit_folds(self, folds: int, head: Part) -> list[Fold]:
        return list(self.fitted_folds) if self.fitted_folds else super().fit_folds(1, head) * folds

    def final_folds(self, folds: int, head: Part) -> list[Fold]:
        """Fit the folds that learn through the last row, and hold nothing out."""
        nothing = self.test_rows[:0]
        return [
            Fold.fit(self.rows, Split(self.rows.parts["final"], nothing), nothing, self.preprocessor(), head)
        ] * folds

    def preprocessor(self) -> Part:
        return Part(WindowFeatures)

    def implied_overrides(self, config: Config) -> list[str]:
        if config.groups.get("experiment") or config.groups.get("debug"):
            return []
        return recipe.overrides(len(self.rows.parts["final"]))

    def split_lines(self) -> list[Line]:
        backtest, windows = self.rows.backtest, self.rows.windows
        steps = windows.panel.steps(windows.origins.positions[self.test_rows])
        tested = f"the last {counted(backtest.end - backtest.test_from, 'step')} test, from "
        tested += counted(len(np.unique(steps)), "origin")
        if 0 < (reach := windows.origins.visible[self.test_rows].max(initial=0)) < windows.panel.series.horizon:
            tested += f", and so only up to {counted(int(reach), 'step')} ahead"
        validated = f"{backtest.test_from - backtest.val_from:,} before them validate"
        return [("backtest", f"{tested}; {validated}; the saved model then learns from all")]


def _targets(windows: Windows) -> Tensor:
    panel, (positions, visible) = windows.panel, windows.origins

    def scaling(rows: Tensor) -> Tensor:
        return torch.cat(scaling_of(cleaned(windows[rows][:, : panel.series.window], panel.series), panel.series), 1)

    values = torch.from_numpy(future(panel, panel.owners(positions), positions, visible))
    scalings = Scaling(*in_chunks(scaling, torch.arange(len(windows))).split(1, 1))
    return Targets(values, scalings, torch.from_numpy(naive_errors(panel, positions))[:, None]).joined()


def _series_lines(target: str, panel: Panel, is_plain: bool) -> list[Line]:
    series, lengths = panel.series, panel.lengths
    task = f"forecast {target} {counted(series.horizon, 'step')} ahead from its last {series.window:,} values"
    task += "; dataset.horizon=N looks further, and uses the other columns" if is_plain else ""
    span = " to ".join(dict.fromkeys(f"{length:,}" for length in (lengths.min(), lengths.max())))
    blanks = int(lengths.sum() - (~np.isnan(panel.values)).sum())
    size = f"{len(panel):,}{f' by {series.group}' if series.group else ''}, of {span} steps"
    order = (
        f"by {series.time.name}" if series.time else "in the file's order, the oldest first; dataset.time sorts them"
    )
    season = f"a season of {series.season:,} steps" if series.season > 1 else "no season"
    return [
        ("task", task),
        ("series", size + (f"; {blanks:,} missing steps are blanks" if blanks else "")),
        ("step", f"{describe_step(series.step)}, {order}; {season}"),
    ]
