"""UCI Banknote Authentication (Lohweg 2012): wavelet statistics of 1,372 photographed notes."""

from typing import Any

import numpy as np

from mlplab.data.base import DataModule, Rows
from mlplab.data.downloads import RemoteFile, fetch
from mlplab.tables.schema import Schema, label_column, numeric_columns

URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/00267"
FILE = RemoteFile(
    "data_banknote_authentication.txt", "d0539aaed2139ba7a587b3e34fb345ce503ff7d5d33dbf9912d8e195ce425cb9"
)


class Banknote(DataModule):
    def __init__(self, url: str = URL, **settings: Any) -> None:
        super().__init__(**settings)
        self.url = url

    def prepare_data(self) -> None:
        fetch(self.url, [FILE], "banknote")

    def load(self) -> Rows:
        (path,) = fetch(self.url, [FILE], "banknote")
        table = np.loadtxt(path, delimiter=",")
        columns = numeric_columns(["variance", "skewness", "kurtosis", "entropy"])
        schema = Schema(columns, (label_column("class", ["0", "1"]),))  # 0 is genuine, 1 is forged
        return Rows.of(schema, table[:, :-1], table[:, -1])
