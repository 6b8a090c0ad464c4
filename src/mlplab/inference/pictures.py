"""Preprocessing of users' pictures to match the training images: a light subject on black, scaled and centred."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps
import polars as pl
from scipy import ndimage

from mlplab.errors import UserError
from mlplab.inference.picture_paths import SUFFIXES, is_picture
from mlplab.tables.names import listed
from mlplab.tables.schema import Image, Schema

MAX_PIXELS = 80_000_000
WORKING_SIZE = 1024
FILES_PER_BATCH = 1024
MIN_CONTRAST = 0.08  # of the range from black to white; below it a picture counts as empty
MIN_STROKE = 0.11  # of the subject's size; a fine pen would fade away when the picture is reduced


def read_pictures(path: Path, schema: Schema, labelled: bool = False) -> Iterator[pl.DataFrame]:
    """Yield frames of `file` and the pixels. A picture's label is the name of its folder."""
    assert schema.image
    files = _find(path) if path.is_dir() else [path]
    for start in range(0, len(files), FILES_PER_BATCH):
        batch = files[start : start + FILES_PER_BATCH]
        pixels = np.stack([pixels_of(_open(file), schema.image, str(file)).ravel() for file in batch])
        names = [file.relative_to(path).as_posix() if path.is_dir() else file.name for file in batch]
        frame = pl.from_numpy(pixels, [column.name for column in schema.inputs], orient="row")
        frame.insert_column(0, pl.Series("file", [name.encode(errors="replace").decode() for name in names]))
        if labelled:
            frame = frame.with_columns(pl.Series(schema.targets[0].name, [_label(file, schema) for file in batch]))
        yield frame


def _find(folder: Path) -> list[Path]:
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if is_picture(file) and not any(part[0] == "." for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise UserError(f"{folder} holds no pictures. Save them as PNG, JPEG, WebP, BMP, GIF or TIFF.")
    return files


def _label(file: Path, schema: Schema) -> str:
    folders = {label.replace("/", "_"): label for label in schema.classes}
    if (name := file.absolute().parent.name) not in folders:
        raise UserError(f"{file} has no label. Put each picture in a folder named for its class: {listed(folders)}.")
    return folders[name]


def pixels_of(picture: PIL.Image.Image, image: Image, name: str = "The picture") -> np.ndarray:
    colours = _colours(PIL.ImageOps.exif_transpose(picture))
    grey = colours @ [0.299, 0.587, 0.114]
    is_prepared = grey.shape == (image.height, image.width) and np.median(grey[_border(grey.shape)]) == 0
    if image.extent is None or is_prepared:
        return (_resized(grey, image.height, image.width) * image.brightest).round()
    ink = _ink(colours)
    if ink.max() < MIN_CONTRAST:
        raise UserError(f"{name} shows nothing but its background. Remove it, or take the picture again.")
    return (_placed(_thickened(_cropped(ink / ink.max())), image, image.extent) * image.brightest).round()


def _open(path: Path) -> PIL.Image.Image:
    formats = [name for suffix, name in PIL.Image.registered_extensions().items() if suffix in SUFFIXES]
    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(path, formats=formats) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise PIL.Image.DecompressionBombError
            opened.draft("RGB", (WORKING_SIZE, WORKING_SIZE))
            return PIL.ImageOps.exif_transpose(opened)
    except PIL.Image.DecompressionBombError:
        raise UserError(f"{path} is past the limit of {MAX_PIXELS:,} pixels. Make it smaller.") from None
    except (OSError, ValueError, SyntaxError) as error:
        if getattr(error, "strerror", None):
            raise
        raise UserError(f"{path} is not a picture, or is damaged. Remove it, or save it again as PNG.") from error


def _colours(picture: PIL.Image.Image) -> np.ndarray:
    """Convert to RGB from 0 to 1, with transparency filled in."""
    if picture.mode[0] in "IF":  # more than 8 bits, which `convert` would cut off
        levels = np.asarray(picture, dtype=np.float32)
        picture = PIL.Image.fromarray((levels * (255 / max(levels.max(), 1))).clip(0).astype(np.uint8))
    picture = picture.convert("RGBA")
    picture.thumbnail((WORKING_SIZE, WORKING_SIZE), PIL.Image.Resampling.BOX)
    channels = np.asarray(picture, dtype=np.float32) / 255
    colours, alpha = channels[..., :3], channels[..., 3:]
    return colours if alpha.min() == 1 else colours * alpha + _backdrop(colours, alpha[..., 0]) * (1 - alpha)


def _backdrop(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray | float:
    """Choose the fill for transparency: the paper's colour for a sheet, else black or white for contrast."""
    opaque = alpha >= alpha.max() / 2
    is_sheet = opaque[_box(opaque)].mean() > 0.9 and np.ptp(colours[opaque], axis=0).max() > 0.3
    return np.median(colours[opaque], axis=0) if is_sheet else float(colours[opaque].mean() < 0.5)


def _ink(colours: np.ndarray) -> np.ndarray:
    """Compute each pixel's distance from the background, fitted as a plane to the border for uneven lighting."""
    height, width = colours.shape[:2]
    place = np.stack([np.ones((height, width)), *np.indices((height, width)) / max(height, width)], -1, dtype="f4")
    border = _border((height, width))
    edge, edge_place = colours[border], place[border]
    residual = np.abs(edge - np.median(edge, axis=0)).max(1)
    for _ in range(3):  # each round drops the parts of the subject that touch the border
        plain = residual <= 3 * np.median(residual) + 0.01
        plane = np.linalg.lstsq(edge_place[plain], edge[plain], rcond=None)[0]
        residual = np.abs(edge - edge_place @ plane).max(1)
    noise = min(4 * np.median(residual), 2 * MIN_CONTRAST)
    return (np.abs(colours - place @ plane).max(-1) - noise).clip(0)


def _cropped(ink: np.ndarray) -> np.ndarray:
    """Crop to the subject, ignoring specks."""
    components, count = ndimage.label(ink > 0.2, np.ones((3, 3)))
    masses = ndimage.sum_labels(ink, components, range(1, count + 1))
    subject = np.append(False, masses >= 0.05 * masses.max())[components]
    return np.where(ndimage.binary_dilation(subject, iterations=2), ink, 0)[_box(subject)]


def _thickened(ink: np.ndarray) -> np.ndarray:
    solid = np.pad(ink > 0.35, 1)
    outline = np.hypot(*np.gradient(np.pad(solid, 1).astype(np.float32))).sum()
    missing = int(MIN_STROKE * max(ink.shape) - 2 * solid.sum() / outline)
    if missing < 2:
        return ink
    return ndimage.maximum_filter(np.pad(ink, missing // 2), missing // 2 * 2 + 1)


def _placed(ink: np.ndarray, image: Image, extent: int) -> np.ndarray:
    """Scale to `extent` and centre: by centre of mass, as in MNIST, if there is a margin."""
    frame = np.array([image.height, image.width])
    size = (np.array(ink.shape) * extent / max(ink.shape)).round().clip(1, frame).astype(int)
    small = _resized(ink, *size)
    centre = np.array(ndimage.center_of_mass(small)) if extent < frame.min() else size / 2
    before = (frame / 2 - centre).round().clip(0, frame - size).astype(int)
    return np.pad(small / small.max(), np.stack([before, frame - size - before], 1))


def _resized(levels: np.ndarray, height: int, width: int) -> np.ndarray:
    picture = PIL.Image.fromarray(levels.astype(np.float32))
    return np.asarray(picture.resize((width, height), PIL.Image.Resampling.HAMMING))


def _border(shape: tuple[int, ...]) -> np.ndarray:
    border = np.ones(shape, dtype=bool)
    border[1:-1, 1:-1] = False
    return border


def _box(mask: np.ndarray) -> tuple[slice, ...]:
    return ndimage.find_objects(mask.astype(np.uint8))[0]
