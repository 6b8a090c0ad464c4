"""The user's own table: a file and the column to predict."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from mlplab.data import table_recipe
from mlplab.data.table_base import (
    FileDataModule,
    FileRows,
    Names,
    as_names,
    check_enough,
    chosen,
    read_times,
    usable_rows,
)
from mlplab.errors import UserError
from mlplab.nn.heads import Outcome
from mlplab.nn.model import Part
from mlplab.nn.table_features import TableFeatures
from mlplab.tables import limits
from mlplab.tables.cells import tidy
from mlplab.tables.description import Line, column_lines, percent
from mlplab.tables.encoding import encode_inputs, encode_targets
from mlplab.tables.labelled import Choices, LabelledTable, label_table, narrow_vocabularies
from mlplab.tables.names import listed
from mlplab.tables.notation import Notation
from mlplab.tables.reading import read_rows
from mlplab.tables.schema import Kind, Schema

FEWEST_FOLDS = 3  # for a default ensemble: two members would each see only half of the rows
WITHOUT_REPEATS = "test without repeats"
GROUP_NAME = re.compile(r"(?i:(^|[\W_])id)$|[a-z](ID|Id)$")


@dataclass(kw_only=True)
class TableRows(FileRows):
    task: str
    fingerprints: np.ndarray


class Table(FileDataModule):
    rows: TableRows

    def __init__(
        self,
        task: str = "auto",
        test_path: str | None = None,
        drop: Names = None,
        group: str | None = None,
        numbers: Names = None,
        categories: Names = None,
        booleans: Names = None,
        dates: Names = None,
        settled: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.test_path = test_path
        self.settled = settled
        kinds: dict[Kind, Names] = {"number": numbers, "category": categories, "boolean": booleans, "date": dates}
        self.choices = Choices(
            self.targets,
            task=None if task == "auto" else task,
            drop=as_names(drop),
            kinds={kind: as_names(names) for kind, names in kinds.items()},
            group=group,
        )

    def load(self) -> TableRows:
        frame = self.read()
        group, time = chosen(self.choices.group, frame, "dataset.group"), chosen(self.time, frame, "dataset.time")
        table = label_table(frame, replace(self.choices, group=group), self.options)
        groups = None if group is None else _number_groups(frame[group])
        times = None if time is None else read_times(frame[time], self.options, time in self.choices.kinds["date"])[1]
        lines = [self.file_line(frame)]
        del frame  # its text can take more memory than all that follows

        kept, left_out = usable_rows(table.targets, times)
        _check_trainable(table, len(kept))
        inputs, targets = table.inputs[kept], table.targets[kept]
        if self.test_path:
            test_inputs, test_targets, notes = self._read_test(Path(self.test_path), table.schema)
            inputs, targets = np.concatenate([inputs, test_inputs]), np.concatenate([targets, test_targets])
            left_out += notes
        fingerprints = _fingerprints(inputs)  # before rare categories become alike
        schema = narrow_vocabularies(table.schema, inputs, np.arange(len(kept)))
        table = replace(table, schema=schema, inputs=inputs[: len(kept)], targets=targets[: len(kept)])
        lines += column_lines(table) + left_out
        return TableRows(
            schema,
            torch.from_numpy(np.ascontiguousarray(inputs)),
            torch.from_numpy(np.ascontiguousarray(targets)),
            given_test_rows=len(inputs) - len(kept),
            groups=None if groups is None else groups[kept],
            times=None if times is None else times[kept],
            lines=lines,
            task=table.task,
            fingerprints=fingerprints,
        )

    def _read_test(self, path: Path, schema: Schema) -> tuple[np.ndarray, np.ndarray, list[Line]]:
        notation, inputs, targets, unknown = Notation(self.options), [], [], Counter[str]()
        # The lines to skip and the sheet describe dataset.path alone.
        options = self.options if str(path) == self.path else replace(self.options, skip=None, sheet=None)
        try:
            for chunk in read_rows(path, schema, options):
                limits.check_size(path, notation.rows_before + chunk.height, chunk.width)
                targets.append(encode_targets(schema, chunk, notation))
                encoded = encode_inputs(schema, chunk, notation)
                inputs.append(encoded.values)
                unknown.update(encoded.unknown)
        except UserError as error:
            raise UserError(f"dataset.test_path: {error}") from error
        kept, lines = usable_rows(np.concatenate(targets), None, "test rows")
        if not len(kept):
            raise UserError(f"dataset.test_path: no row of {path} has a target to score. For such rows use predict.")
        if unknown:
            lines.append(("unseen", f"test categories in {listed(f'{name} ({n:,})' for name, n in unknown.items())}"))
        return np.concatenate(inputs)[kept], np.concatenate(targets)[kept], lines

    def preprocessor(self) -> Part:
        return Part(TableFeatures)

    def implied_overrides(self, config: dict[str, Any]) -> list[str]:
        if self.settled:
            return []
        task = self.rows.task
        recipe = table_recipe.overrides(task, self.rows.schema, len(self.fitting_rows), config)
        implied = {"task": task, "dataset.settled": "true"} | dict(override.split("=", 1) for override in recipe)
        if int(implied.get("folds", 1)) > self.most_folds:
            implied["folds"] = str(self.most_folds if self.most_folds >= FEWEST_FOLDS else 1)
        return [f"{key}={value}" for key, value in implied.items()]

    @cached_property
    def repeated(self) -> np.ndarray:
        """For each test row, whether a row that the model is fitted or chosen on has the same inputs."""
        return np.isin(self.rows.fingerprints[self.test_rows], self.rows.fingerprints[self.fitting_rows])

    def references(self, test: Outcome) -> dict[str, Outcome]:
        if self.repeated.any() and not self.repeated.all():
            return {WITHOUT_REPEATS: test[torch.from_numpy(~self.repeated)]}
        return {}

    def split_lines(self) -> list[Line]:
        lines, inputs = super().split_lines(), self.rows.schema.inputs
        if self.repeated.any():
            text = f"{percent(self.repeated.mean())} of the test rows ({self.repeated.sum():,}) repeat a training row"
            outcome = "the test score says little" if self.repeated.all() else f"see '{WITHOUT_REPEATS}'"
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
    check_enough(rows)
    if not table.schema.inputs:
        why = listed(f"{column.name} ({column.kind})" for column in table.unused)
        raise UserError(
            f"No column is left to learn from: {why}. Force one in with dataset.numbers or dataset.categories."
            if why
            else "The file has only one column. Set dataset.separator, or forecast the column with dataset=series."
        )


def _number_groups(cells: pl.Series) -> np.ndarray:
    """Spellings such as 7 and 7.0, or Ann and ANN, are one group. A row without a group is one of its own."""
    text = tidy(cells).str.to_lowercase().str.replace(r"^0*([0-9]+)(\.0*)?$", "$1")
    groups = text.rank("dense").cast(pl.Int64).fill_null(0).to_numpy(writable=True) - 1
    blank = groups < 0
    groups[blank] = groups.max() + 1 + np.arange(blank.sum())
    return groups


def _fingerprints(inputs: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row."""
    blocks = np.array_split(inputs, -(-inputs.size // 2**22))
    return np.concatenate([pl.from_numpy(block, orient="row").hash_rows().to_numpy() for block in blocks])
