"""Generated rows in which y is a weighted sum of standard normal inputs, plus noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlplab.data.base import DataModule, Rows
from mlplab.tables.schema import Schema, numeric_columns


class Linear(DataModule):
    def __init__(
        self,
        coefficients: Sequence[float] = (1.0, 2.0, -1.0),
        size: int = 100,
        noise: float = 0.1,
        data_seed: int = 0,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.coefficients, self.size, self.noise, self.data_seed = coefficients, size, noise, data_seed

    def load(self) -> Rows:
        random = np.random.default_rng(self.data_seed)
        inputs = random.standard_normal((self.size, len(self.coefficients)))
        targets = inputs @ self.coefficients + self.noise * random.standard_normal(self.size)
        names = [f"x{number + 1}" for number in range(len(self.coefficients))]
        return Rows.of(Schema(numeric_columns(names), numeric_columns(["y"])), inputs, targets)
