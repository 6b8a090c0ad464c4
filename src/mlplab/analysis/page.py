"""A page as plain data, and its one self-contained HTML file. The template escapes every text."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlplab.runs import atomic


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    png: bytes
    size: tuple[int, int]  # width and height on the page, in CSS pixels
    svg: bytes | None = None  # shown instead where the text needs the browser's fonts

    @property
    def data_url(self) -> str:
        kind, content = ("svg+xml", self.svg) if self.svg else ("png", self.png)
        return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


@dataclass(frozen=True)
class PageTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    marked: int | None = None  # a row to highlight


@dataclass(frozen=True)
class Listing:
    text: str
    folded_under: str = ""


@dataclass(frozen=True)
class Finding:
    name: str
    evidence: str
    overrides: tuple[str, ...] = ()  # what to try next


Block = str | Picture | PageTable | Listing | Finding


@dataclass(frozen=True)
class PageSection:
    title: str
    blocks: Sequence[Block]


def write_html(path: Path, title: str, subtitle: str, sections: Sequence[PageSection]) -> None:
    from jinja2 import Environment, PackageLoader

    environment = Environment(loader=PackageLoader("mlplab.analysis"), autoescape=True, trim_blocks=True)
    environment.filters["kind"] = lambda block: type(block).__name__
    page = environment.get_template("page.html")
    atomic.write_text(path, page.render(title=title, subtitle=subtitle, sections=[s for s in sections if s.blocks]))
