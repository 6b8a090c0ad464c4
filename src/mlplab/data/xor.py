"""Generated points around the corners of the unit square. No straight line separates their classes."""

from typing import Any

import numpy as np

from mlplab.data.base import DataModule, Rows
from mlplab.tables.schema import Schema, label_column, numeric_columns


class Xor(DataModule):
    def __init__(self, size: int = 1000, noise: float = 0.1, data_seed: int = 0, **settings: Any) -> None:
        super().__init__(**settings)
        self.size, self.noise, self.data_seed = size, noise, data_seed

    def load(self) -> Rows:
        corners = np.resize([[0, 0], [0, 1], [1, 0], [1, 1]], (self.size, 2))
        inputs = corners + self.noise * np.random.default_rng(self.data_seed).standard_normal(corners.shape)
        schema = Schema(numeric_columns(["x1", "x2"]), (label_column("y", ["0", "1"]),))
        return Rows.of(schema, inputs, corners[:, 0] ^ corners[:, 1])
