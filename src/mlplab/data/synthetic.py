"""Generated datasets whose right answer is known."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlplab.data.base import DataModule, Rows
from mlplab.tables.schema import Schema, label_column, numeric_columns


class Generated(DataModule):
    def __init__(self, size: int, noise: float, data_seed: int = 0, **settings: Any) -> None:
        super().__init__(**settings)
        self.size = size
        self.noise = noise
        self.data_seed = data_seed


class Linear(Generated):
    """y is a weighted sum of standard normal inputs, plus noise."""

    def __init__(self, coefficients: Sequence[float], **settings: Any) -> None:
        super().__init__(**settings)
        self.coefficients = coefficients

    def load(self) -> Rows:
        random = np.random.default_rng(self.data_seed)
        inputs = random.standard_normal((self.size, len(self.coefficients)))
        targets = inputs @ self.coefficients + self.noise * random.standard_normal(self.size)
        names = [f"x{number + 1}" for number in range(len(self.coefficients))]
        return Rows.of(Schema(numeric_columns(names), numeric_columns(["y"])), inputs, targets)


class Xor(Generated):
    """Points scattered around the corners of the unit square; no straight line separates the classes."""

    def load(self) -> Rows:
        corners = np.resize([[0, 0], [0, 1], [1, 0], [1, 1]], (self.size, 2))
        inputs = corners + self.noise * np.random.default_rng(self.data_seed).standard_normal(corners.shape)
        schema = Schema(numeric_columns(["x1", "x2"]), (label_column("y", ["0", "1"]),))
        return Rows.of(schema, inputs, corners[:, 0] ^ corners[:, 1])
