"""1,797 handwritten digits of 8 by 8 pixels (Alpaydin and Kaynak 1998, UCI), which come with scikit-learn."""

from sklearn.datasets import load_digits

from mlplab.data.base import DataModule, Rows
from mlplab.data.images import image_schema
from mlplab.tables.schema import Image


class Digits(DataModule):
    def load(self) -> Rows:
        digits = load_digits()
        schema = image_schema(Image(8, 8, brightest=16, extent=8), "digit", map(str, digits.target_names))
        return Rows.of(schema, digits.data.astype("uint8"), digits.target)
