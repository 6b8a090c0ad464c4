"""The datasets that come with scikit-learn, and so need no network."""

from sklearn.datasets import load_digits, load_iris

from mlplab.data.base import DataModule, Rows
from mlplab.data.images import image_schema
from mlplab.tables.schema import Image, Schema, label_column, numeric_columns


class Digits(DataModule):
    """1,797 handwritten digits of 8 by 8 pixels (Alpaydin and Kaynak 1998, UCI)."""

    def load(self) -> Rows:
        digits = load_digits()
        schema = image_schema(Image(8, 8, brightest=16, extent=8), "digit", map(str, digits.target_names))
        return Rows.of(schema, digits.data.astype("uint8"), digits.target)


class Iris(DataModule):
    """150 flowers of three species, measured in centimetres (Anderson 1935, Fisher 1936)."""

    def load(self) -> Rows:
        iris = load_iris()
        columns = numeric_columns(["sepal_length", "sepal_width", "petal_length", "petal_width"])
        return Rows.of(Schema(columns, (label_column("species", map(str, iris.target_names)),)), iris.data, iris.target)
