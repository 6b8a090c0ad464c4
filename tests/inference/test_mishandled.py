"""Oversized files, and readers, clients and disks that give up: a short message or none, and nothing lost."""

import os
import signal
import socket
from functools import partial

import httpx
import polars as pl
import psutil
import pytest
from harness import Command, mlplab
from oversized import HEADER, OVERSIZED, PIECE, cap, close_readers, fill_disk

ROWS = ",".join(HEADER) + "\n5.1,3.5,1.4,0.2\n"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oversized")
    for name, write in OVERSIZED.items():
        write(folder / name)
    return folder


@pytest.fixture(scope="module")
def client(runs, tmp_path_factory):
    """A client of a capped server, which must log no fault and leave no upload behind."""
    uploads = tmp_path_factory.mktemp("uploads")
    command = Command("serve", runs["iris"], "--port", 0, env={"TMPDIR": uploads}, before=cap)
    process = psutil.Process(command.pid)
    command.wait_until(lambda: any(port.status == "LISTEN" for port in process.net_connections()))
    host, port = process.net_connections()[0].laddr
    with httpx.Client(base_url=f"http://{host}:{port}", timeout=120, trust_env=False) as client:
        yield client
    left = list(uploads.iterdir())
    os.kill(command.pid, signal.SIGINT)
    result = command.wait()
    assert (result.code, result.err, left) == (130, "", [])


@pytest.mark.parametrize("name", OVERSIZED)
def test_the_server_refuses_an_oversized_file_and_stays_up(client, files, name):
    response = client.post("/predict/file", files={"file": (name, (files / name).read_bytes())})
    assert response.status_code == 413, response.text
    assert response.json()["detail"][0]["msg"].startswith(name)
    assert client.post("/predict/file", files={"file": ("rows.csv", ROWS)}).status_code == 200


@pytest.mark.parametrize("name", ["rows.csv.gz", "rows.zip", "padded.xlsx", "constant.parquet", "text.parquet"])
def test_training_refuses_an_oversized_file(files, name):
    result = mlplab("train", "dataset=table", f"dataset.path={files / name}", "dataset.target=0", before=cap)
    result.refused(name, "more rows than" if name == "rows.zip" else "GB of memory")


def test_predict_refuses_a_stray_cell(runs, files):
    mlplab("predict", runs["iris"], files / "stray.xlsx", before=cap).refused("stray cell")


def test_a_client_that_leaves_or_asks_for_the_impossible_is_no_fault(client):
    for route, kind in (("predict", "application/json"), ("predict/file", "multipart/form-data; boundary=b")):
        with socket.create_connection((client.base_url.host, client.base_url.port)) as connection:
            head = f"POST /{route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\nContent-Length: 99\r\n\r\n"
            connection.sendall(f"{head}--b".encode())
    for query in ("skip=" + "9" * 23, "encoding=%00", "encoding=undefined"):
        assert client.post(f"/predict/file?{query}", files={"file": ("rows.csv", ROWS)}).status_code == 422


def test_parquet_output_on_a_full_disk(runs, tmp_path):
    (tmp_path / "rows.csv").write_bytes(PIECE[:1600])
    result = mlplab("predict", runs["iris"], tmp_path / "rows.csv", "-o", tmp_path / "out.parquet", before=fill_disk)
    result.refused("File too large", "out.parquet")
    assert list(tmp_path.iterdir()) == [tmp_path / "rows.csv"]


def test_a_run_outlasts_the_reader_of_its_output(tmp_path):
    mlplab("train", "dataset=iris", "trainer.max_epochs=2", f"hydra.run.dir={tmp_path}", before=close_readers).ok()
    assert (tmp_path / "report.html").stat().st_size > 10_000


def test_predict_stops_quietly_without_a_reader(runs, tmp_path):
    pl.read_csv(PIECE, has_header=False, new_columns=HEADER).write_csv(tmp_path / "rows.csv")
    result = mlplab("predict", runs["iris"], tmp_path / "rows.csv", before=partial(close_readers, [1]))
    assert (result.code, result.err) == (1, "")
