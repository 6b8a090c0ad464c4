"""MNIST and Fashion-MNIST, with their official test sets."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mlplab.data.base import DataModule, Rows
from mlplab.data.downloads import RemoteFile, fetch
from mlplab.tables.schema import Image, Schema, label_column, numeric_columns

FILE_NAMES = (
    "train-images-idx3-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)


def image_schema(image: Image, target: str, classes: Iterable[str]) -> Schema:
    pixels = numeric_columns(f"pixel{number}" for number in range(image.height * image.width))
    return Schema(pixels, (label_column(target, classes),), image)


def _read_idx(path: Path) -> torch.Tensor:
    """Four bytes that end with the number of dimensions, then their sizes, then unsigned bytes."""
    content = np.fromfile(path, np.uint8)
    start = 4 + 4 * int(content[3])
    return torch.from_numpy(content[start:].reshape(content[4:start].view(">u4")))


class MNIST(DataModule):
    """70,000 handwritten digits (LeCun, Cortes and Burges)."""

    folder = "MNIST/raw"
    image = Image(28, 28, extent=20)
    classes: tuple[str, ...] = tuple("0123456789")
    checksums = (
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    )

    def __init__(self, url: str, **settings: Any) -> None:
        super().__init__(**settings)
        self.url = url

    def load(self) -> Rows:
        paths = fetch(self.url, list(map(RemoteFile, FILE_NAMES, self.checksums)), self.folder)
        images, labels = list(map(_read_idx, paths[:2])), list(map(_read_idx, paths[2:]))
        schema = image_schema(self.image, "label", self.classes)
        return Rows.of(schema, torch.cat(images), torch.cat(labels), given_test_rows=len(labels[1]))


class FashionMNIST(MNIST):
    """70,000 pictures of clothes (Xiao, Rasul and Vollgraf 2017)."""

    folder = "FashionMNIST/raw"
    image = Image(28, 28, extent=28)
    classes = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")
    checksums = (
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    )
