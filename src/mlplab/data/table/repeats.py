"""Fingerprints of rows, by which a test row is known to repeat a training row."""

import numpy as np
import polars as pl

from mlplab.tables.cells import tidy
from mlplab.tables.encoding import select
from mlplab.tables.schema import Schema

BLOCK_CELLS = 2**22


def row_hashes(values: np.ndarray) -> np.ndarray:
    if not values.size:
        return np.zeros(len(values), dtype=np.uint64)
    blocks = np.array_split(values, -(-values.size // BLOCK_CELLS))
    return np.concatenate([pl.from_numpy(block, orient="row").hash_rows().to_numpy() for block in blocks])


def fingerprints(schema: Schema, frame: pl.DataFrame, inputs: np.ndarray) -> np.ndarray:
    """Hash each row's inputs to 64 bits. Categories that share the unknown code are told apart by their cells."""
    hashes = row_hashes(inputs)
    for at, column in enumerate(schema.inputs):
        if column.kind == "category" and len(unknown := np.flatnonzero(inputs[:, at] == len(column.categories))):
            (cells,) = select(frame, [column])
            hashes[unknown] ^= tidy(cells.gather(unknown)).hash(seed=at).to_numpy()
    return hashes
