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
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from logging.handlers import BufferingHandler
from pathlib import Path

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


@contextmanager
def _reading_notes() -> Iterator[list[logging.LogRecord]]:
    """Capture the table reader's warnings in this thread, such as a guessed encoding."""
    handler, thread = BufferingHandler(capacity=sys.maxsize), threading.get_ident()
    handler.addFilter(lambda record: record.thread == thread)
    (reader := logging.getLogger("mlplab.tables")).addHandler(handler)
    try:
        yield handler.buffer
    finally:
        reader.removeHandler(handler)


def read_upload(
    predictor: Predictor, file: UploadFile, reading: ReadOptions, max_rows: int
) -> tuple[list[PredictionBatch], list[str]]:
    name = file.filename or "upload.csv"
    with tempfile.TemporaryDirectory() as folder, _reading_notes() as notes:
        # Only the suffix of the client's file name is used, since it selects the format.
        path = Path(folder, "upload" + "".join(re.findall(r"\.[A-Za-z0-9]{1,8}\Z", name)))
        try:
            with path.open("wb") as stream:
                shutil.copyfileobj(file.file, stream)
            rows = path if is_picture(path) else _read_table(path, predictor.schema, reading, max_rows)
            batches = list(predictor.batches(rows, reading))
        except (UserError, OSError) as error:
            error = error if isinstance(error, UserError) else UserError(describe(error))
            error.args = (str(error).replace(str(path), name),)
            raise request_error(error, "file") from error
    return batches, [note.getMessage().replace(path.name, name[:100]) for note in notes[:MAX_NOTES]]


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


def _with_inputs(predictor: Predictor, batches: Sequence[PredictionBatch], asked: Questions) -> Iterator[pl.DataFrame]:
    return writing.tables(predictor.outputs, batches, asked, keep_all=not predictor.schema.image)


def _summed(counts: Iterable[dict[str, int]]) -> Counter[str]:
    return sum(map(Counter, counts), Counter[str]())


def as_csv(predictor: Predictor, batches: Sequence[PredictionBatch], asked: Questions, notes: list[str]) -> Response:
    writing.write_text(_with_inputs(predictor, batches, asked), stream := io.BytesIO())
    headers = {
        "Content-Disposition": 'attachment; filename="predictions.csv"',
        "X-Unknown-Cells": str(_summed(batch.unknown for batch in batches).total()),
        "X-Outside-Cells": str(_summed(batch.outside for batch in batches).total()),
        "X-Notes": json.dumps(notes),
    }
    return Response(stream.getvalue(), media_type="text/csv", headers=headers)


def preview(predictor: Predictor, batches: Sequence[PredictionBatch], asked: Questions) -> Json:
    first, rows = batches[0], slice(PREVIEW_ROWS)
    first = replace(first, rows=first.rows[rows], raw=first.raw[rows], values=first.values[rows])
    top = next(_with_inputs(predictor, [first], asked))
    moved = predictor.drift_of(batch.raw for batch in batches).moved if predictor.model.summary and len(top) else []
    return {
        "count": sum(len(batch.raw) for batch in batches),
        "rows": pl.DataFrame([cells if cells.dtype.is_numeric() else as_text(cells) for cells in top]).to_dicts(),
        "columns": top.columns,
        "inputs": 0 if predictor.schema.image else first.rows.width,  # how many of the columns are the file's own
        "unknown": _summed(batch.unknown for batch in batches),
        "outside": _summed(batch.outside for batch in batches),
        "moved": list(map(asdict, moved)),
        "pixels": first.raw[:1].ravel().tolist() if predictor.schema.image else None,
    }
