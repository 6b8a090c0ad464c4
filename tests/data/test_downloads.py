"""Downloads, from a server of the test's own."""

import errno
import gzip
import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import Mock

import pytest
from harness import mlplab
from mishaps import heed_permissions, read_only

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
    with ThreadPoolExecutor(6) as pool:
        contents = list(pool.map(lambda _: fetch(server.url, [FILE], "set")[0].read_bytes(), range(6)))
    assert (contents, server.requests) == ([CONTENT] * 6, 1)


def test_a_truncated_file_is_repaired(server):
    (path,) = fetch(server.url, [FILE], "set")
    path.write_bytes(CONTENT[:100])
    assert fetch(server.url, [FILE], "set")[0].read_bytes() == CONTENT


def test_a_truncated_archive_is_downloaded_again(server, tmp_path):
    (tmp_path / "rows.gz").write_bytes(server.body[:40])
    assert (fetch(server.url, [FILE], "")[0].read_bytes(), server.requests) == (CONTENT, 1)


def test_a_cache_that_cannot_be_written_is_named(server, tmp_path):
    with read_only(tmp_path):
        refusal = mlplab("train", "dataset=mnist", f"dataset.url={server.url}", before=heed_permissions)
    refusal.refused("Permission denied", str(tmp_path), "MLPLAB_DATA")


def test_a_full_disk_is_not_taken_for_a_failed_download(server, monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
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
