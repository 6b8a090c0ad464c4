"""One LightningDataModule for each dataset, with splits, loaders and augmentation. Each is imported when first used."""

from typing import TYPE_CHECKING

from mlplab.lazy import lazy_exports

if TYPE_CHECKING:
    from mlplab.data.banknote import Banknote
    from mlplab.data.base import DataModule
    from mlplab.data.digits import Digits
    from mlplab.data.fashion_mnist import FashionMNIST
    from mlplab.data.iris import Iris
    from mlplab.data.linear import Linear
    from mlplab.data.mnist import MNIST
    from mlplab.data.rows import Rows
    from mlplab.data.series.datamodule import Series
    from mlplab.data.table.datamodule import Table
    from mlplab.data.xor import Xor

__all__ = [
    "MNIST",
    "Banknote",
    "DataModule",
    "Digits",
    "FashionMNIST",
    "Iris",
    "Linear",
    "Rows",
    "Series",
    "Table",
    "Xor",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "Banknote": "banknote",
        "DataModule": "base",
        "Digits": "digits",
        "FashionMNIST": "fashion_mnist",
        "Iris": "iris",
        "Linear": "linear",
        "MNIST": "mnist",
        "Rows": "rows",
        "Series": "series.datamodule",
        "Table": "table.datamodule",
        "Xor": "xor",
    },
)
