"""What all figures share: their style, labels that fit, and fonts for any script."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import matplotlib.style
import numpy as np
import PIL.Image
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullLocator

from mlplab.analysis.page import Picture
from mlplab.tables.schema import Image

FONT = "DejaVu Sans"  # it comes with matplotlib
PAGE_DPI, DPI = 100, 150
FULL, HALF = 10.3, 5.0  # widths in inches
IMAGES_PER_ROW = 12  # images in a row
BLUE, ORANGE, GREY = "#1f77b4", "#ff7f0e", "#8a949e"
Margins = tuple[float, float, float, float]  # inches to the left of, below, right of and above each plot in a row
AXIS_MARGINS = (0.62, 0.45, 0.1, 0.25)
STYLE = {
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.edgecolor": "none",
    "text.parse_math": False,  # a column may be called "$ per $"
    "svg.fonttype": "none",
}


@contextmanager
def plot_style() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of missing glyphs, which the browser supplies, and of empty classes
        yield


def panels(
    columns: int = 1, rows: int = 1, width: float = HALF, height: float = 3.2, margins: Margins | None = None
) -> tuple[Figure, list[Axes]]:
    """Create a figure and its axes. Fixed `margins` skip the automatic layout, which doubles the drawing time."""
    figure = Figure((width, height), DPI, layout=None if margins else "constrained")
    if not margins:
        return figure, list(figure.subplots(rows, columns, squeeze=False).flat)
    (left, bottom, right, top), each = margins, width / columns
    size = (each - left - right) / width, (height - bottom - top) / height
    return figure, [figure.add_axes(((at * each + left) / width, bottom / height, *size)) for at in range(columns)]


def plain_log_scale(axis: Axis) -> None:
    """Use a log scale with plain labels. The default ones need mathtext, which is slow and turned off."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5), numticks=7))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def shorten(label: str, limit: int = 24) -> str:
    """Shorten a label in the middle, since similar names tend to differ at an end."""
    label = "".join(character if character.isprintable() else " " for character in label)
    return label if len(label) <= limit else f"{label[: limit - limit // 3 - 1]}…{label[-(limit // 3) :]}"


def picture(figure: Figure, name: str, caption: str) -> Picture:
    texts = figure.findobj(Text)
    missing = frozenset(c for text in texts for c in text.get_text() if not c.isascii() and not _has(_base_font(), c))
    for text in texts if missing else ():
        text.set_fontfamily([FONT, *_installed_font_for(min(missing)), "sans-serif"])
    canvas, png, svg = FigureCanvasAgg(figure), io.BytesIO(), io.BytesIO()
    canvas.draw()
    pixels = PIL.Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
    pixels.convert("RGB").save(png, "png", compress_level=3)
    if missing:  # this machine may have no font for them, and the reader's browser will
        figure.set_layout_engine("none")
        figure.savefig(svg, format="svg")
    width, height = (round(inches * PAGE_DPI) for inches in figure.get_size_inches())
    return Picture(name, caption, png.getvalue(), (width, height), svg.getvalue() or None)


def gallery(image: Image, pixels: np.ndarray, titles: Sequence[Sequence[str]], name: str, caption: str) -> Picture:
    """Draw all the images on one sheet, which is many times faster than a plot for each."""
    rows = -(-len(pixels) // IMAGES_PER_ROW)
    figure, (plot,) = panels(width=FULL, height=1.12 * rows, margins=(0, 0, 0, 0))
    wide, high = round(1.25 * image.width), round(1.65 * image.height)  # of a cell, with room for its title
    sheet = np.zeros((rows * high, IMAGES_PER_ROW * wide))
    for number, (one, lines) in enumerate(zip(pixels, titles, strict=True)):
        row, column = divmod(number, IMAGES_PER_ROW)
        x, y = column * wide + (wide - image.width) // 2, (row + 1) * high - image.height
        sheet[y : y + image.height, x : x + image.width] = one.reshape(image.height, image.width)
        title = "\n".join(shorten(line, 17) for line in lines)
        plot.text(x + image.width / 2 - 0.5, y - 0.5, title, ha="center", va="bottom", size=7)
    plot.imshow(sheet, "gray_r", vmin=0, vmax=image.brightest, interpolation="nearest")
    plot.set_axis_off()
    return picture(figure, name, caption)


@cache
def _base_font() -> str:
    return font_manager.findfont(FONT)


def _has(font_file: str, character: str) -> bool:
    return bool(font_manager.get_font(font_file).get_char_index(ord(character)))


@cache
def _installed_font_for(character: str) -> list[str]:
    """Find an installed font with this character, for TensorBoard, which takes no SVG."""
    fonts = (font for font in font_manager.fontManager.ttflist if font.weight == 400 and "Last Resort" not in font.name)
    return next(([font.name] for font in fonts if _has(font.fname, character)), [])
