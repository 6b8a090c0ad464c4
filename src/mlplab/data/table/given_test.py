"""Test rows from `dataset.test_path`, under the same rules for groups and times as a split."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from mlplab.data.table.files import usable_rows
from mlplab.data.table.repeats import fingerprints
from mlplab.data.table.splits import group_keys
from mlplab.errors import UserError
from mlplab.plurals import counted
from mlplab.tables import limits
from mlplab.tables.description import Line
from mlplab.tables.encoding import encode_columns, encode_inputs, select
from mlplab.tables.names import listed
from mlplab.tables.notation import Notation
from mlplab.tables.options import ReadOptions
from mlplab.tables.reading import read_rows
from mlplab.tables.schema import Column, Schema
from mlplab.tables.weights import weighted_targets


@dataclass(frozen=True)
class GivenTest:
    inputs: np.ndarray
    targets: np.ndarray
    groups: pl.Series | None  # as `group_keys` gives them
    times: np.ndarray | None
    lines: list[Line]
    fingerprints: np.ndarray
    weights: np.ndarray | None
    numbers: np.ndarray

    def refuse_overlap(self, groups: pl.Series | None, times: np.ndarray | None) -> None:
        """Refuse test rows that share a group with the training rows, or are no later than their `times`."""
        cure = "Remove those rows, or join the files and leave dataset.test_path out."
        if groups is not None and self.groups is not None:
            shared = self.groups.filter(self.groups.is_in(groups.implode()))
            if len(shared):
                raise UserError(
                    f"dataset.test_path has {counted(len(shared), 'row')} whose {groups.name} is also in dataset.path "
                    f"({listed(shared.unique(maintain_order=True), 3)}), which would flatter the score. {cure}"
                )
        if times is not None and self.times is not None and (early := int((self.times <= times.max()).sum())):
            raise UserError(
                f"dataset.test_path has {counted(early, 'row')} no later than the last of dataset.path by "
                f"dataset.time, so the model would have seen their future. {cure}"
            )


def read_test(path: Path, options: ReadOptions, schema: Schema, group: str | None, time: Column | None) -> GivenTest:
    notation, unknown, infinite = Notation(options), Counter[str](), Counter[str]()
    inputs, labels, groups, times, hashes = [], [], [], [], []
    try:
        for chunk in read_rows(path, schema, options):
            limits.check_size(path, notation.rows_before + chunk.height, chunk.width)
            if group:
                groups.append(group_keys(select(chunk, [Column(group)])[0]))
            labels.append(weighted_targets(schema, chunk, notation))
            if time:
                times.append(encode_columns([time], chunk, notation)[:, 0])
            encoded = encode_inputs(schema, chunk, notation)
            inputs.append(encoded.values)
            hashes.append(fingerprints(schema, chunk, encoded.values))
            unknown.update(encoded.unknown)
            infinite.update(encoded.outside)  # the schema has no bounds yet
    except UserError as error:
        raise UserError(f"dataset.test_path: {error}") from error
    targets = np.concatenate([own for own, _ in labels])
    weights = np.concatenate([own for _, own in labels if own is not None]) if schema.is_weighted else None
    kept, lines = usable_rows(targets, np.concatenate(times) if time else None, weights, "test rows")
    if not len(kept):
        needs = "a target and a time" if time else "a target"
        raise UserError(f"dataset.test_path: no row of {path} has {needs} to score. For such rows use predict.")
    if unknown:
        lines.append(("unseen", f"test categories in {listed(f'{name} ({n:,})' for name, n in unknown.items())}"))
    if infinite:
        lines.append(
            ("as blank", f"infinite test cells in {listed(f'{name} ({n:,})' for name, n in infinite.items())}")
        )
    return GivenTest(
        np.concatenate(inputs)[kept],
        targets[kept],
        pl.concat(groups).gather(kept) if group else None,
        np.concatenate(times)[kept] if time else None,
        lines,
        np.concatenate(hashes)[kept],
        None if weights is None else weights[kept],
        kept,
    )
