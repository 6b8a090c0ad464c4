"""Prediction as users meet it: one row and a million as whole processes, and the server under load."""

import asyncio
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import mlplab
from benchmarks.timing import MLPLAB, process_seconds, report, side_by_side

ROWS, HIDDEN = 1_000_000, [256, 256]
CLIENTS, LOAD_SECONDS = 64, 30
SCIKIT_LEARN = """
import sys, joblib, pandas
pipeline = joblib.load(sys.argv[1])
probabilities = pipeline.predict_proba(pandas.read_csv(sys.argv[2]))
table = pandas.DataFrame(probabilities, columns=[f"probability_{label}" for label in pipeline.classes_])
table.insert(0, "prediction", pipeline.classes_[probabilities.argmax(1)])
table.to_csv(sys.argv[3], index=False)
"""
EMPTY_ENDPOINT = """
import socket, fastapi, uvicorn
app = fastapi.FastAPI()
@app.post("/predict")
async def predict():
    return {}
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False)).run([listener])
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare(folder)
        one_row(folder)
        batch(folder)
        server(folder)


def prepare(folder: Path) -> None:
    """A table of 16 numbers and 4 categories, a table of irises, and models of both."""
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {f"number_{at}": random.normal(50, 10, ROWS).round(2) for at in range(16)}
        | {f"kind_{at}": random.choice(["north", "south", "east", "west", "other"], ROWS) for at in range(4)}
    )
    labelled = table.head(10_000).with_columns(label=pl.format("is_{}", pl.col("number_0") > pl.col("number_1")))
    flowers = ["sepal_length", "sepal_width", "petal_length", "petal_width"]
    irises = pl.DataFrame({name: random.uniform(0.1, 8, ROWS).round(1) for name in flowers})
    for name, rows in {"table": table, "iris": irises, "labelled": labelled, "row": table.head(1)}.items():
        rows.write_csv(folder / f"{name}.csv")

    on_table = ["dataset=table", f"dataset.path={folder / 'labelled.csv'}", "dataset.target=label"]
    runs = {
        "table": [*on_table, "model=mlp", f"model.hidden={HIDDEN}", "folds=1"],
        "ensemble": on_table,
        "iris": ["dataset=iris", "model.hidden=16"],
    }
    for name, overrides in runs.items():
        mlplab.train([*overrides, "trainer.max_epochs=1", f"hydra.run.dir={folder / name}"], verbose=False)

    peers = {"table": (HIDDEN, labelled["label"].head(300).to_list()), "iris": ([16], ["a", "b", "c"] * 100)}
    for name, (hidden, labels) in peers.items():
        columns = make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        with warnings.catch_warnings(action="ignore"):  # the weights do not matter, so it need not converge
            pipeline = make_pipeline(columns, MLPClassifier(hidden, max_iter=2))
            joblib.dump(pipeline.fit(pd.read_csv(folder / f"{name}.csv", nrows=300), labels), folder / f"{name}.joblib")


def one_row(folder: Path) -> None:
    contenders = {
        "import torch": partial(process_seconds, sys.executable, "-c", "import torch"),
        "predict, plain network": partial(process_seconds, MLPLAB, "predict", folder / "table", folder / "row.csv"),
        "predict, table ensemble": partial(process_seconds, MLPLAB, "predict", folder / "ensemble", folder / "row.csv"),
    }
    report("One row, whole process", side_by_side(contenders, rounds=5))


def batch(folder: Path) -> None:
    for name, shape in {"iris": "4 numbers, 16 units", "table": "16 numbers and 4 categories, 256-256 units"}.items():
        rows, output = folder / f"{name}.csv", folder / "predictions.csv"
        peer = (sys.executable, "-c", SCIKIT_LEARN, folder / f"{name}.joblib", rows, output)
        contenders = {
            "mlplab predict": partial(process_seconds, MLPLAB, "predict", folder / name, rows, "-o", output),
            "scikit-learn with pandas": partial(process_seconds, *peer),
        }
        report(f"{ROWS:,} rows, file to file: {shape}", side_by_side(contenders, rounds=3))
    command = (MLPLAB, "predict", folder / "ensemble", folder / "table.csv", "-o", folder / "predictions.csv")
    report(
        f"{ROWS:,} rows, file to file", side_by_side({"table ensemble": partial(process_seconds, *command)}, rounds=3)
    )


def server(folder: Path, seconds: float = LOAD_SECONDS) -> None:
    """The clients run in this process, and so share the machine with the server."""
    body = json.dumps({"rows": pl.read_csv(folder / "row.csv").to_dicts()})
    request = f"POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    commands = {
        "empty FastAPI endpoint": (sys.executable, "-c", EMPTY_ENDPOINT),
        "plain network": (MLPLAB, "serve", folder / "table", "--port", "0"),
        "table ensemble": (MLPLAB, "serve", folder / "ensemble", "--port", "0"),
    }
    print(f"\nOne row a request on loopback: one client, then {CLIENTS} for {seconds} s\n")
    print("| | Alone: median (ms) | Requests a second | 99th percentile (ms) | Errors |\n" + "| --- " * 5 + "|")
    for name, command in commands.items():
        with serving(*command) as port:
            alone, early = asyncio.run(load(port, request, 1, 2))
            crowd, errors = asyncio.run(load(port, request, CLIENTS, seconds))
        figures = f"{statistics.median(alone) * 1e3:.2f} | {len(crowd) / seconds:,.0f}"
        print(f"| {name} | {figures} | {np.quantile(crowd, 0.99) * 1e3:.1f} | {early + errors} |", flush=True)


@contextmanager
def serving(*command: str | Path) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield int(re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[1])
        finally:
            process.terminate()


async def load(port: int, request: bytes, clients: int, seconds: float) -> tuple[list[float], int]:
    """Each answer's seconds, and how many were errors. A broken connection ends the benchmark."""
    latencies, statuses, end = [], [], time.perf_counter() + seconds

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (started := time.perf_counter()) < end:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            latencies.append(time.perf_counter() - started)
            statuses.append(head.startswith(b"HTTP/1.1 200"))
        writer.close()

    await asyncio.wait_for(asyncio.gather(*(client() for _ in range(clients))), seconds + 30)
    return latencies, statuses.count(False)
