"""Files that are uploaded to the server: reading them within its limits, and its answers."""

import io
import json
import logging
import re
import shutil
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import reduce
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, TypeVar

import polars as pl
from fastapi import Response, UploadFile

from mlplab.errors import UserError, describe
from mlplab.inference import writing
from mlplab.inference.http_rows import Json, request_error
from mlplab.inference.picture_paths import is_picture
from mlplab.inference.predictor import PredictionBatch, Predictor
from mlplab.inference.questions import Questions
from mlplab.tables.cells import as_text
from mlplab.tables.limits import TooLarge, size_of
from mlplab.tables.options import ReadOptions
from mlplab.tables.reading import read_rows, unpacked_sizes
from mlplab.tables.schema import Schema

MAX_UNPACKED_BYTES = 256 * 2**20
LINE_BYTES = 32  # counted for each line, since even an empty one takes time and memory
PREVIEW_ROWS = 20
MAX_NOTES = 5

Used = TypeVar("Used")


@contextmanager
def noting(*replaced: tuple[str, str]) -> Iterator[list[str]]:
    """Collect this thread's warnings about the rows, such as a guessed encoding. The list is filled at the end."""
    handler, thread, notes = BufferingHandler(capacity=sys.maxsize), threading.get_ident(), list[str]()
    handler.addFilter(lambda record: record.thread == thread)
    loggers = list(map(logging.getLogger, ("mlplab.tables", "mlplab.inference.series")))
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield notes
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
    notes += [
        reduce(lambda text, pair: text.replace(*pair), replaced, own.getMessage()) for own in handler.buffer[:MAX_NOTES]
    ]


def read_upload(
    predictor: Predictor, file: UploadFile, reading: ReadOptions, max_rows: int, use: Callable[[Any], Used]
) -> tuple[Used, list[str]]:
    """Hand the rows, or the path of a picture, to `use`. Return what it gives, and the notes."""
    name = file.filename or "upload.csv"
    with tempfile.TemporaryDirectory() as folder:
        # Only the suffix of the client's file name is used, since it selects the format.
        path = Path(folder, "upload" + "".join(re.findall(r"\.[A-Za-z0-9]{1,8}\Z", name)))
        try:
            with path.open("wb") as stream:
                shutil.copyfileobj(file.file, stream)
            with noting((path.name, name[:100])) as notes:
                used = use(path if is_picture(path) else _read_table(path, predictor.schema, reading, max_rows))
        except (UserError, OSError) as error:
            error = error if isinstance(error, UserError) else UserError(describe(error))
            error.args = (str(error).replace(str(path), name),)
            raise request_error(error, "file") from error
    return used, notes


def _read_table(path: Path, schema: Schema, reading: ReadOptions, max_rows: int) -> pl.DataFrame:
    """Read an upload, stopping at the first limit that it passes."""
    cure = "Split it, or use mlplab predict."
    too_large = TooLarge(f"{path} takes more than {MAX_UNPACKED_BYTES // 2**20} MiB when unpacked. {cure}")
    if any(size > MAX_UNPACKED_BYTES for size in unpacked_sizes(path, LINE_BYTES)):
        raise too_large
    chunks, rows, size = [], 0, 0
    for chunk in read_rows(path, schema, reading):
        chunks.append(chunk)
        rows, size = rows + chunk.height, size + size_of(chunk)
        if rows > max_rows:
            raise TooLarge(f"{path} has more than {max_rows:,} rows. {cure}")
        if size > MAX_UNPACKED_BYTES:
            raise too_large
    return pl.concat(chunks)


def with_inputs(predictor: Predictor, batches: Sequence[PredictionBatch], asked: Questions) -> Iterator[pl.DataFrame]:
    return writing.tables(predictor.outputs, batches, asked, keep_all=not predictor.schema.image)


def _summed(counts: Iterable[dict[str, int]]) -> Counter[str]:
    return sum(map(Counter, counts), Counter[str]())


def as_csv(tables: Iterable[pl.DataFrame], batches: Sequence[PredictionBatch], notes: list[str]) -> Response:
    writing.write_text(tables, stream := io.BytesIO())
    headers = {
        "Content-Disposition": 'attachment; filename="predictions.csv"',
        "X-Unknown-Cells": str(_summed(batch.unknown for batch in batches).total()),
        "X-Outside-Cells": str(_summed(batch.outside for batch in batches).total()),
        "X-Notes": json.dumps(notes),
    }
    return Response(stream.getvalue(), media_type="text/csv", headers=headers)


def first_rows(table: pl.DataFrame) -> list[Json]:
    return pl.DataFrame(
        [cells if cells.dtype.is_numeric() else as_text(cells) for cells in table.head(PREVIEW_ROWS)]
    ).to_dicts()


def preview(predictor: Predictor, batches: Sequence[PredictionBatch], asked: Questions) -> Json:
    first, rows = batches[0], slice(PREVIEW_ROWS)
    first = replace(first, rows=first.rows[rows], raw=first.raw[rows], values=first.values[rows])
    top = next(with_inputs(predictor, [first], asked))
    moved = (
        predictor.drift_of(batch.raw for batch in batches).moved
        if predictor.model.summary and len(top) and not predictor.schema.series
        else []
    )
    return {
        "count": sum(len(batch.raw) for batch in batches),
        "rows": first_rows(top),
        "columns": top.columns,
        "inputs": 0 if predictor.schema.image else first.rows.width,  # how many of the columns are the file's own
        "unknown": _summed(batch.unknown for batch in batches),
        "outside": _summed(batch.outside for batch in batches),
        "moved": list(map(asdict, moved)),
        "pixels": first.raw[:1].ravel().tolist() if predictor.schema.image else None,
    }
