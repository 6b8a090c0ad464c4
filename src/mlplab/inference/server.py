"""The HTTP server and its page."""

import asyncio
import ipaddress
import logging
import socket
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pydantic_core
import uvicorn
from fastapi import Depends, FastAPI, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from mlplab.errors import UserError
from mlplab.inference import explaining, http_series, uploads
from mlplab.inference.drift import Drift
from mlplab.inference.forward import for_few_rows
from mlplab.inference.http_rows import Json, JsonRows, RequestError, check_explained_rows, row_limit
from mlplab.inference.predictor import PredictionBatch, Predictor
from mlplab.inference.questions import Questions
from mlplab.tables.options import ReadOptions

PAGE = Path(__file__).with_name("page")
MAX_BYTES = 16 * 2**20
MAX_UPLOADS = 2  # read at once, which bounds their memory; others wait
MAX_FILE_ROWS = 100_000
SMALL_BYTES, SMALL_ROWS = 2**15, 16  # up to here, a thread would cost more than the work
JSON = "application/json"
POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"


class RequestBatcher:
    """Dynamic batching: small concurrent requests share one forward pass, which costs little more than one alone."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._for_few = predictor, for_few_rows(predictor.model) or predictor.values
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
            rows, start = np.concatenate([raw for raw, _ in waiting]), 0
            values = (self._for_few if 0 < len(rows) <= SMALL_ROWS else self._predictor.values)(rows)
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
        f"A file unpacks to at most {uploads.MAX_UNPACKED_BYTES // 2**20} MiB."
    )
    turns = asyncio.Semaphore(MAX_UPLOADS)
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
    async def predict(
        request: Request, interval: float | None = None, explain: bool = False, ahead: int | None = None
    ) -> Response:
        """Predict each row, in order. Other keys of a row are ignored.

        `interval=0.9` adds `lower` and `upper`, and `explain=true` a `baseline` and each column's effect. For a series,
        `ahead=N` gives the steps that follow instead.
        """
        predictor.outputs.check(asked := Questions(interval, explain))
        body = await request.body()
        if predictor.schema.series or ahead is not None:
            return _json(await run_in_threadpool(http_series.answer_json, predictor, rows, body, ahead, asked))
        encoded = rows.read(body) if len(body) <= SMALL_BYTES else await run_in_threadpool(rows.read, body)
        check_explained_rows(predictor, asked, len(encoded.values))
        if len(encoded.values) <= SMALL_ROWS and not explain:
            answer = rows.write(encoded, await batcher.values(encoded.values), asked)
        else:
            answer = await run_in_threadpool(lambda: rows.write(encoded, predictor.values(encoded.values), asked))
        return Response(answer, media_type=JSON)

    @app.post("/predict/file", responses={200: {"content": {"text/csv": {}}}, **refused})
    async def predict_file(
        file: UploadFile,
        reading: Annotated[ReadOptions, Depends()],
        asked: Annotated[Questions, Depends()],
        ahead: int | None = None,
        answer: Literal["csv", "preview"] = "csv",
    ) -> Response:
        """Add predictions to an uploaded table, predict for a picture, or forecast `ahead` of a table's series."""
        predictor.outputs.check(asked)
        async with turns:
            if ahead is None:
                return await run_in_threadpool(answer_upload, file, reading, asked, answer)
            return await run_in_threadpool(forecast_upload, file, reading, asked, answer, ahead)

    def batches_of(file: UploadFile, reading: ReadOptions) -> tuple[list[PredictionBatch], list[str]]:
        return uploads.read_upload(
            predictor, file, reading, file_rows, lambda own: list(predictor.batches(own, reading))
        )

    def answer_upload(file: UploadFile, reading: ReadOptions, asked: Questions, answer: str) -> Response:
        batches, notes = batches_of(file, reading)
        check_explained_rows(predictor, asked, sum(len(batch.raw) for batch in batches))
        if answer == "csv":
            return uploads.as_csv(uploads.with_inputs(predictor, batches, asked), batches, notes)
        return _json(uploads.preview(predictor, batches, asked) | {"notes": notes})

    def forecast_upload(file: UploadFile, reading: ReadOptions, asked: Questions, answer: str, steps: int) -> Response:
        use = partial(http_series.forecast, predictor, options=reading, steps=steps, asked=asked)
        (table, panel), notes = uploads.read_upload(predictor, file, reading, MAX_FILE_ROWS, use)
        if answer == "csv":
            return uploads.as_csv([table], [], notes)
        return _json(http_series.preview(table, panel, steps) | {"notes": notes})

    @app.post("/drift", responses=refused)
    async def drift(file: UploadFile, reading: Annotated[ReadOptions, Depends()]) -> Drift:
        """Name the columns of an uploaded table that have moved since training."""
        async with turns:
            batches, _ = await run_in_threadpool(batches_of, file, reading)
            return await run_in_threadpool(predictor.drift_of, [batch.raw for batch in batches])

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
            "series": schema.series and asdict(schema.series),
            "prediction_columns": predictor.outputs.prediction_columns,
            "probability_columns": predictor.outputs.probability_columns,
            "quantile_columns": predictor.outputs.quantile_columns,
            "exposure": schema.exposure and schema.exposure.name,
            "highest_interval": intervals.highest_level if (intervals := predictor.model.intervals) else 0,
            "explains": bool(predictor.model.summary and not schema.series)
            and len(schema.inputs) <= explaining.MAX_COLUMNS,
            "most_bytes": MAX_BYTES,
            "most_file_rows": file_rows,
        }

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": POLICY})

    app.mount("/page", StaticFiles(directory=PAGE))
    return app


def _json(content: Json) -> Response:
    return Response(pydantic_core.to_json(content, inf_nan_mode="null"), media_type=JSON)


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
