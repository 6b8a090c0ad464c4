"""The HTTP server and its page."""

import asyncio
import io
import ipaddress
import json
import logging
import re
import shutil
import socket
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import polars as pl
import pydantic_core
import uvicorn
from fastapi import Depends, FastAPI, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from mlplab.errors import UserError, describe
from mlplab.inference import writing
from mlplab.inference.http_rows import Json, JsonRows, RequestError, request_error, row_limit
from mlplab.inference.picture_paths import is_picture
from mlplab.inference.predictor import PredictionBatch, Predictor
from mlplab.tables.cells import as_text
from mlplab.tables.limits import TooLarge, size_of
from mlplab.tables.options import ReadOptions
from mlplab.tables.reading import read_rows, unpacked_sizes
from mlplab.tables.schema import Schema

PAGE = Path(__file__).with_name("page")
MAX_BYTES = 16 * 2**20
MAX_UNPACKED_BYTES = 256 * 2**20
LINE_BYTES = 32  # counted for each line, since even an empty one takes time and memory
MAX_UPLOADS = 2  # read at once, which bounds their memory; others wait
MAX_FILE_ROWS = 100_000
PREVIEW_ROWS = 20
MAX_NOTES = 5
SMALL_BYTES, SMALL_ROWS = 2**15, 16  # up to here, a thread would cost more than the work
JSON = "application/json"
POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"


class RequestBatcher:
    """Dynamic batching: small concurrent requests share one forward pass, which costs little more than one alone."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._waiting: list[tuple[np.ndarray, asyncio.Future[np.ndarray]]] = []

    def values(self, raw: np.ndarray) -> asyncio.Future[np.ndarray]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._flush)
        self._waiting.append((raw, future := loop.create_future()))
        return future

    def _flush(self) -> None:
        waiting, self._waiting = [(raw, future) for raw, future in self._waiting if not future.cancelled()], []
        try:
            values, start = self._predictor.values(np.concatenate([raw for raw, _ in waiting])), 0
        except Exception as error:
            for _, future in waiting:
                future.set_exception(error)
            return
        for raw, future in waiting:
            future.set_result(values[start : (start := start + len(raw))])


def create_app(predictor: Predictor) -> FastAPI:
    rows, batcher = JsonRows(predictor), RequestBatcher(predictor)
    file_rows = row_limit(predictor, MAX_FILE_ROWS)
    mib = MAX_BYTES // 2**20
    limits = (
        f"A body has at most {mib} MiB, and {rows.max_rows:,} rows of JSON or {file_rows:,} in a file. "
        f"A file unpacks to at most {MAX_UNPACKED_BYTES // 2**20} MiB."
    )
    uploads = asyncio.Semaphore(MAX_UPLOADS)
    # FastAPI's documentation pages load their scripts from the internet.
    app = FastAPI(
        title="mlplab",
        version=version("mlplab"),
        description=limits,
        docs_url=None,
        redoc_url=None,
        max_body_size=MAX_BYTES,
    )
    refused: dict[int | str, Json] = {
        413: {"description": limits},
        422: {"description": "`detail` lists each fault's place and message."},
    }

    @app.exception_handler(RequestError)
    async def handle_request_error(request: Request, error: RequestError) -> Response:
        return JSONResponse({"detail": error.errors}, error.status)

    @app.exception_handler(UserError)
    async def handle_user_error(request: Request, error: UserError) -> Response:
        return JSONResponse({"detail": [{"loc": ["query"], "msg": str(error), "type": "value_error"}]}, 422)

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(request: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=400)  # which nobody is left to read

    @app.post(
        "/predict",
        openapi_extra={"requestBody": {"required": True, "content": {JSON: {"schema": rows.request_schema()}}}},
        responses={200: {"content": {JSON: {"schema": rows.response_schema()}}}, **refused},
    )
    async def predict(request: Request) -> Response:
        """Predict each row, in order. Other keys of a row are ignored."""
        body = await request.body()
        encoded = rows.read(body) if len(body) <= SMALL_BYTES else await run_in_threadpool(rows.read, body)
        if len(encoded.values) <= SMALL_ROWS:
            answer = rows.write(encoded, await batcher.values(encoded.values))
        else:
            answer = await run_in_threadpool(lambda: rows.write(encoded, predictor.values(encoded.values)))
        return Response(answer, media_type=JSON)

    @app.post("/predict/file", responses={200: {"content": {"text/csv": {}}}, **refused})
    async def predict_file(
        file: UploadFile, reading: Annotated[ReadOptions, Depends()], answer: Literal["csv", "preview"] = "csv"
    ) -> Response:
        """Add predictions to an uploaded table, or predict for a picture."""
        async with uploads:
            return await run_in_threadpool(answer_upload, file, reading, answer)

    def answer_upload(file: UploadFile, reading: ReadOptions, answer: str) -> Response:
        batches, notes = _read_upload(predictor, file, reading, file_rows)
        if answer == "preview":
            preview = _preview(predictor, batches) | {"notes": notes}
            return Response(pydantic_core.to_json(preview, inf_nan_mode="null"), media_type=JSON)
        writing.write_text(_with_inputs(predictor, batches), stream := io.BytesIO())
        headers = {
            "Content-Disposition": 'attachment; filename="predictions.csv"',
            "X-Unknown-Cells": str(_summed(batch.unknown for batch in batches).total()),
            "X-Outside-Cells": str(_summed(batch.outside for batch in batches).total()),
            "X-Notes": json.dumps(notes),
        }
        return Response(stream.getvalue(), media_type="text/csv", headers=headers)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/model")
    def model() -> Json:
        """Describe the model's columns and classes, which the page is built from."""
        schema = predictor.schema
        return {
            "inputs": [] if schema.image else [asdict(column) for column in schema.inputs],
            "targets": [asdict(column) for column in schema.targets],
            "image": schema.image,
            "is_series": schema.series is not None,
            "prediction_columns": predictor.prediction_columns,
            "probability_columns": predictor.probability_columns,
            "most_bytes": MAX_BYTES,
            "most_file_rows": file_rows,
        }

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": POLICY})

    app.mount("/page", StaticFiles(directory=PAGE))
    return app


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


def _read_upload(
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


def _with_inputs(predictor: Predictor, batches: Sequence[PredictionBatch]) -> Iterator[pl.DataFrame]:
    return writing.tables(predictor, batches, keep_all=not predictor.schema.image)


def _summed(counts: Iterable[dict[str, int]]) -> Counter[str]:
    return sum(map(Counter, counts), Counter[str]())


def _preview(predictor: Predictor, batches: Sequence[PredictionBatch]) -> Json:
    top = next(_with_inputs(predictor, batches)).head(PREVIEW_ROWS)
    return {
        "count": sum(len(batch.raw) for batch in batches),
        "rows": pl.DataFrame([cells if cells.dtype.is_numeric() else as_text(cells) for cells in top]).to_dicts(),
        "columns": top.columns,
        "unknown": _summed(batch.unknown for batch in batches),
        "outside": _summed(batch.outside for batch in batches),
        "pixels": batches[0].raw[:1].ravel().tolist() if predictor.schema.image else None,
    }


def serve(predictor: Predictor, listener: socket.socket, host_names: Sequence[str]) -> None:
    app, (host, port) = create_app(predictor), listener.getsockname()[:2]
    address = f"[{host}]" if ":" in host else host
    if is_local := ipaddress.ip_address(host).is_loopback:
        # Prevents DNS rebinding, by which any web page could reach this server.
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", "127.0.0.1", address, *host_names])
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio does this only for its own sockets
    logging.getLogger("mlplab").addHandler(logging.NullHandler())  # warnings about uploads go to the client
    logging.getLogger("mlplab").propagate = False
    predictor.values(np.zeros((1, predictor.schema.width)))
    warning = "" if is_local else " Whoever can reach this port can use the model: there is no login."
    print(f"Serving on http://{address}:{port} (Ctrl-C stops it).{warning}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False)).run([listener])
