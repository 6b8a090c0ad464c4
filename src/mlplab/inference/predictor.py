"""Raw rows in; the user's own labels and units out."""

from pathlib import Path
from typing import Self

import polars as pl
import torch

from mlplab.nn.model import in_chunks
from mlplab.runs.saved_model import SavedModel, load_model
from mlplab.tables.encoding import encode_inputs
from mlplab.tables.notation import Notation


class Predictor:
    def __init__(self, saved: SavedModel) -> None:
        self.model = saved.model
        self.schema = saved.model.blueprint.schema

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls(load_model(Path(path).expanduser()))

    def predict(self, rows: pl.DataFrame, notation: Notation | None = None) -> pl.DataFrame:
        """`prediction`, and for classes a `probability_<class>` for each."""
        values = in_chunks(self.model, torch.from_numpy(encode_inputs(self.schema, rows, notation).values))
        decisions, classes = self.model.head.decide(values)[:, 0].numpy(), self.schema.classes
        if not classes:
            return pl.DataFrame({"prediction": decisions})
        probabilities = {
            f"probability_{label}": own.float().numpy() for label, own in zip(classes, values.T, strict=True)
        }
        return pl.DataFrame({"prediction": pl.Series(classes).gather(decisions), **probabilities})
