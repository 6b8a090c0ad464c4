"""The user's own table: a file and the column to predict."""

import os
import re
import shlex
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from mlplab.config.schema import Config
from mlplab.data.table import recipe
from mlplab.data.table.files import (
    MIN_ROWS,
    FileDataModule,
    FileRows,
    Names,
    as_names,
    named_column,
    read_times,
    usable_rows,
    with_pandas_categories,
)
from mlplab.data.table.given_test import read_test
from mlplab.data.table.repeats import fingerprints
from mlplab.data.table.splits import group_keys, number_groups
from mlplab.errors import UserError
from mlplab.nn.heads import Outcome
from mlplab.nn.model import Part
from mlplab.nn.table_features import TableFeatures
from mlplab.runs.result import MIN_SCORED_ROWS
from mlplab.tables import limits
from mlplab.tables.description import Line, column_lines, percent
from mlplab.tables.earlier import label_like
from mlplab.tables.labelled import Choices, LabelledTable, label_table, mark_repeating, narrow_vocabularies
from mlplab.tables.names import listed
from mlplab.tables.parquet import is_parquet
from mlplab.tables.schema import Kind

WITHOUT_REPEATS = "test without repeats"
GROUP_NAME = re.compile(r"(?i:(^|[\W_])id)$|[a-z](ID|Id)$")


@dataclass(kw_only=True)
class TableRows(FileRows):
    labelled: LabelledTable  # of the rows of dataset.path
    fingerprints: np.ndarray


class Table(FileDataModule):
    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        target: Names = None,
        task: str = "auto",
        test_path: str | None = None,
        drop: Names = None,
        group: str | None = None,
        numbers: Names = None,
        categories: Names = None,
        booleans: Names = None,
        dates: Names = None,
        texts: Names = None,
        clock: str | None = None,
        encodings: bool = True,
        crosses: bool = True,
        extrapolate: bool = True,
        linear: bool = False,
        weight: str | None = None,
        exposure: str | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(path, target, **settings)
        self.test_path, self.linear, self.crosses = test_path, linear, crosses
        self.extrapolate = extrapolate and not self.format_1
        self.encodings = encodings and not self.format_1
        kinds: dict[Kind, Names] = {"number": numbers, "category": categories, "boolean": booleans}
        kinds |= {"date": dates, "text": texts}
        self.choices = Choices(
            self.targets,
            task=None if task == "auto" else task,
            drop=as_names(drop),
            kinds={kind: as_names(names) for kind, names in kinds.items()},
            group=group,
            weight=weight,
            exposure=exposure,
            clock=clock,
            format_1=self.format_1,
        )

    def load(self) -> TableRows:
        frame, choices = self.read(), self.choices
        path = Path(self.path or "").expanduser()
        if self.path and is_parquet(path) and not choices.format_1:
            frame, choices = with_pandas_categories(frame, path), replace(choices, typed=True)
        group = named_column(self.choices.group, frame, "dataset.group")
        time = named_column(self.time, frame, "dataset.time")
        weight = named_column(self.choices.weight, frame, "dataset.weight")
        exposure = named_column(self.choices.exposure, frame, "dataset.exposure")
        choices = replace(choices, group=group, time=time, weight=weight, exposure=exposure)
        if self.earlier_schema:
            table = label_like(self.earlier_schema, frame, choices, self.options)
        else:
            table = label_table(frame, choices, self.options)
        keys = None if group is None else group_keys(frame[group])
        is_date = any(column.name == time and column.kind == "date" for column in table.schema.inputs)
        time_column, times = (None, None) if time is None else read_times(frame[time], self.options, is_date)
        file_line = self.file_line(frame)
        hashes = fingerprints(table.schema, frame, table.inputs)
        del frame  # its text can take more memory than all that follows

        kept, left_out = usable_rows(table.targets, times, table.weights)
        _check_trainable(table, len(kept))
        inputs, targets = table.inputs[kept], table.targets[kept]
        hashes, numbers = hashes[kept], kept
        weights = None if table.weights is None else table.weights[kept]
        groups = None if keys is None else number_groups(keys)[kept]
        times = None if times is None else times[kept]
        if self.test_path:
            # The lines to skip and the sheet describe dataset.path alone.
            options = self.options if self.test_path == self.path else replace(self.options, skip=None, sheet=None)
            test = read_test(Path(self.test_path), options, table.schema, group, time_column)
            test.refuse_overlap(None if keys is None else keys.gather(kept), times)
            inputs, targets = np.concatenate([inputs, test.inputs]), np.concatenate([targets, test.targets])
            hashes = np.concatenate([hashes, test.fingerprints])
            numbers = np.concatenate([numbers, test.numbers])
            weights = None if weights is None or test.weights is None else np.concatenate([weights, test.weights])
            left_out += test.lines
        inputs, targets = np.ascontiguousarray(inputs), np.ascontiguousarray(targets)
        return TableRows(
            table.schema,
            torch.from_numpy(inputs),
            torch.from_numpy(targets),
            given_test_rows=len(inputs) - len(kept),
            weights=None if weights is None else torch.from_numpy(weights),
            numbers=numbers,
            groups=groups,
            times=times,
            lines=[file_line, *left_out],
            labelled=replace(table, inputs=inputs[: len(kept)], targets=targets[: len(kept)]),
            fingerprints=hashes,
        )

    @cached_property
    def rows(self) -> TableRows:  # type: ignore[override]
        """The rows, with the categories that recur outside the test set. The digest ignores the split."""
        self.rows = rows = cast(TableRows, super().rows)  # the split reads self.rows
        _ = rows.digest  # cached before the schema is narrowed
        if not self.earlier_schema:
            most = limits.VOCABULARY if self.encodings else limits.CATEGORIES
            rows.schema = narrow_vocabularies(rows.schema, rows.inputs.numpy(), self.fitting_rows, most)
            if self.encodings:
                rows.schema = mark_repeating(rows.schema, rows.inputs.numpy(), self.fitting_rows)
        narrowed = replace(rows.labelled.schema, inputs=rows.schema.inputs)
        rows.lines[1:1] = column_lines(replace(rows.labelled, schema=narrowed))
        return rows

    def preprocessor(self) -> Part:
        return Part(TableFeatures, {"extrapolate": self.extrapolate, "linear": self.linear, "crosses": self.crosses})

    def implied_overrides(self, config: Config) -> list[str]:
        task = self.rows.labelled.task
        settings = recipe.overrides(task, self.rows.schema, len(self.fitting_rows), config)
        implied = {"task": task} | dict(override.split("=", 1) for override in settings)
        if self.rows.schema.exposure:
            implied["loss"] = "poisson"
        if int(implied.get("folds", 1)) > self.max_folds:
            implied["folds"] = str(self.max_folds if self.max_folds >= recipe.MIN_FOLDS else 1)
        return [f"{key}={value}" for key, value in implied.items()]

    @cached_property
    def repeated(self) -> np.ndarray:
        """For each test row, whether a training or validation row has the same inputs."""
        return np.isin(self.rows.fingerprints[self.test_rows], self.rows.fingerprints[self.fitting_rows])

    def references(self, test: Outcome) -> dict[str, Outcome]:
        if self.repeated.any() and not self.repeated.all():
            return {WITHOUT_REPEATS: test[torch.from_numpy(~self.repeated)]}
        return {}

    def split_lines(self) -> list[Line]:
        lines, inputs = super().split_lines(), self.rows.schema.inputs
        if self.repeated.any():
            text = f"{percent(self.repeated.mean())} of the test rows ({self.repeated.sum():,}) repeat a training row"
            is_scored = (~self.repeated).sum() >= MIN_SCORED_ROWS
            outcome = f"see '{WITHOUT_REPEATS}'" if is_scored else "too few are new to be scored apart"
            lines.append(("repeats", f"{text}; {outcome}"))
        dates = [column.name for column in inputs if column.kind == "date"]
        if dates and self.rows.times is None and not self.test_path:
            lines.append(
                ("advice", f"To predict later rows, split in time order: dataset.time={shlex.quote(dates[0])}")
            )
        ids = [column.name for column in inputs if GROUP_NAME.search(column.name)]
        if ids and self.rows.groups is None and not self.test_path:
            lines.append(("advice", f"If rows with one {ids[0]} are related, use dataset.group={shlex.quote(ids[0])}"))
        return lines


def _check_trainable(table: LabelledTable, rows: int) -> None:
    if rows < MIN_ROWS:
        raise UserError(f"Training needs at least {MIN_ROWS} rows with a target, and there are {rows}. Add rows.")
    if not table.schema.inputs:
        why = listed(f"{column.name} ({column.kind})" for column in table.unused)
        raise UserError(
            f"No column is left to learn from: {why}. Force one in with dataset.numbers or dataset.categories."
            if why
            else "The file has only one column. Set dataset.separator, or forecast the column with dataset=series."
        )
