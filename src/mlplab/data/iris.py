"""150 flowers of three species, in centimetres (Anderson 1935, Fisher 1936), which come with scikit-learn."""

from sklearn.datasets import load_iris

from mlplab.data.base import DataModule, Rows
from mlplab.tables.schema import Schema, label_column, numeric_columns


class Iris(DataModule):
    def load(self) -> Rows:
        iris = load_iris()
        columns = numeric_columns(["sepal_length", "sepal_width", "petal_length", "petal_width"])
        return Rows.of(Schema(columns, (label_column("species", map(str, iris.target_names)),)), iris.data, iris.target)
