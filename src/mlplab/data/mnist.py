"""MNIST (LeCun, Cortes and Burges): 70,000 handwritten digits, with the official test set."""

from typing import Any

import torch
from torchvision import datasets

from mlplab.data.base import DataModule, Rows
from mlplab.data.downloads import RemoteFile, cache_folder, fetch
from mlplab.data.images import image_schema
from mlplab.tables.schema import Image

URL = "https://ossci-datasets.s3.amazonaws.com/mnist"


class MNIST(DataModule):
    source = datasets.MNIST
    image = Image(28, 28, extent=20)
    classes: tuple[str, ...] = tuple("0123456789")
    checksums = (  # in the order of `source.resources`
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    )

    def __init__(self, url: str = URL, **settings: Any) -> None:
        super().__init__(**settings)
        self.url = url

    def prepare_data(self) -> None:
        # `download=True` would trust any extracted file, and reject an archive that was compressed differently.
        names = [name for name, _ in self.source.resources]
        fetch(self.url, list(map(RemoteFile, names, self.checksums)), f"{self.source.__name__}/raw")

    def load(self) -> Rows:
        train, test = (self.source(cache_folder(), train=train) for train in (True, False))
        images, labels = torch.cat([train.data, test.data]), torch.cat([train.targets, test.targets])
        return Rows.of(image_schema(self.image, "label", self.classes), images, labels, given_test_rows=len(test))
