"""Which paths are pictures. Kept apart from `pictures`, so that predicting for a table imports no Pillow or SciPy."""

import os
from pathlib import Path
from typing import Any

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".pgm", ".ppm", ".pbm")


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def is_picture_or_folder(rows: Any) -> bool:
    return isinstance(rows, str | os.PathLike) and (is_picture(path := Path(rows).expanduser()) or path.is_dir())
