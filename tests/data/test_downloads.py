"""Downloads, from a server of the test's own."""

import errno
import gzip
import hashlib
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import pytest
from harness import mlplab
from mishaps import heed_permissions, read_only

from mlplab.data import downloads
from mlplab.data.downloads import RemoteFile, fetch
from mlplab.errors import UserError

CONTENT = b"rows " * 10_000
FILE = RemoteFile("rows.gz", hashlib.sha256(CONTENT).hexdigest())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(200 if self.path == "/rows.gz" else 404)
        self.send_header("Content-Length", str(len(self.server.body) + self.server.withheld))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("MLPLAB_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.body, running.withheld, running.requests = gzip.compress(CONTENT), 0, 0
        running.url = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


def test_jobs_that_start_together_download_once(server):
    fetch(server.url, [FILE], "alone")
    requests_of_one, server.requests = server.requests, 0
    with ThreadPoolExecutor(6) as pool:
        contents = list(pool.map(lambda _: fetch(server.url, [FILE], "set")[0].read_bytes(), range(6)))
    assert (contents, server.requests) == ([CONTENT] * 6, requests_of_one)


def test_a_download_prints_nothing(server, capfd):
    assert fetch(server.url, [FILE], "set")[0].read_bytes() == CONTENT
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("damaged", [CONTENT[:100], CONTENT.upper()], ids=["truncated", "same size"])
@pytest.mark.parametrize("has_archive", [True, False])
def test_a_damaged_file_is_repaired(server, tmp_path, damaged, has_archive):
    (path,) = fetch(server.url, [FILE], "")
    os.utime(path, (0, 0))  # so that the damage has a later time, however coarse the clock
    fetch(server.url, [FILE], "")
    path.write_bytes(damaged)
    if not has_archive:
        (tmp_path / "rows.gz").unlink()
    server.requests = 0
    assert fetch(server.url, [FILE], "")[0].read_bytes() == CONTENT
    assert (server.requests == 0) == has_archive


def test_a_truncated_archive_is_downloaded_again(server, tmp_path):
    (tmp_path / "rows.gz").write_bytes(server.body[:40])
    assert fetch(server.url, [FILE], "")[0].read_bytes() == CONTENT
    assert (tmp_path / "rows.gz").read_bytes() == server.body


def test_a_folder_can_be_the_mirror(server, tmp_path):
    (tmp_path / "rows.gz").write_bytes(server.body)
    assert fetch(tmp_path.as_uri(), [FILE], "set")[0].read_bytes() == CONTENT


def test_a_server_that_never_answers_is_given_up(server, monkeypatch):
    monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(UserError, match=r"timed out.*\nPut rows"):
        fetch(f"http://127.0.0.1:{silent.getsockname()[1]}", [FILE], "set")
    assert socket.getdefaulttimeout() is None


def test_a_cache_that_cannot_be_written_is_named(server, tmp_path):
    with read_only(tmp_path):
        refusal = mlplab("train", "dataset=mnist", f"dataset.url={server.url}", before=heed_permissions)
    refusal.refused("Permission denied", str(tmp_path), "MLPLAB_DATA")


@pytest.mark.parametrize("writer", ["torchvision.datasets.utils.open", "pathlib.Path.write_bytes"])
def test_a_full_disk_is_not_taken_for_a_failed_download(server, monkeypatch, writer):
    monkeypatch.setattr(writer, Mock(side_effect=OSError(errno.ENOSPC, "No space left")), raising=False)
    with pytest.raises(UserError, match=r"No space left.*MLPLAB_DATA"):
        fetch(server.url, [FILE], "set")


def test_an_archive_put_there_by_hand_needs_no_download(server, tmp_path):
    (tmp_path / "rows.gz").write_bytes(gzip.compress(CONTENT, compresslevel=1))
    assert (fetch(server.url, [FILE], "")[0].read_bytes(), server.requests) == (CONTENT, 0)


@pytest.mark.parametrize(
    ("body", "withheld"), [(gzip.compress(b"other", mtime=0), 0), (b"<html>", 0), (b"\x1f\x8b", 50)]
)
def test_a_bad_download_leaves_no_file(server, tmp_path, body, withheld):
    server.body, server.withheld = body, withheld
    with pytest.raises(UserError, match=r"rows\.gz"):
        fetch(server.url, [FILE], "set")
    assert not list((tmp_path / "set").glob("*rows*"))


def test_offline_the_message_names_the_files_and_the_folder(server, tmp_path):
    names = ("train-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz")
    mlplab("train", "dataset=mnist", f"dataset.url={server.url}").refused(*names, str(tmp_path / "MNIST" / "raw"))
