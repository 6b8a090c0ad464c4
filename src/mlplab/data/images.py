"""The schema of a dataset of images."""

from collections.abc import Iterable

from mlplab.tables.schema import Image, Schema, label_column, numeric_columns


def image_schema(image: Image, target: str, classes: Iterable[str]) -> Schema:
    pixels = numeric_columns(f"pixel{number}" for number in range(image.height * image.width))
    return Schema(pixels, (label_column(target, classes),), image)
