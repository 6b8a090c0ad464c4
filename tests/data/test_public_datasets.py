"""MNIST, Fashion-MNIST and the banknotes, from their real files and a mirror of the test's own."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import pytest
import yaml
from harness import ROOT, mlplab, real_data
from mishaps import heed_permissions, read_only

from mlplab.data.banknote import Banknote
from mlplab.data.fashion_mnist import FashionMNIST
from mlplab.data.mnist import MNIST

# Run folders store these digests, and refuse rows that have another.
DATASETS = [
    (MNIST, "MNIST/raw", "*.gz", "5cc102e3dadb4f57"),
    (FashionMNIST, "FashionMNIST/raw", "*.gz", "1292f6d5c577c193"),
    (Banknote, "banknote", "*.txt", "5af4b7a2ce3ee34f"),
]


@pytest.fixture
def no_mirror(tmp_path):
    return (tmp_path / "absent").as_uri()


def copy_originals(folder, pattern, cache, monkeypatch):
    (cache / folder).mkdir(parents=True)
    for file in real_data(folder).glob(pattern):
        shutil.copy(file, cache / folder)
    monkeypatch.setenv("MLPLAB_DATA", str(cache))


@pytest.mark.parametrize(("dataset", "folder", "pattern", "digest"), DATASETS)
def test_the_original_files_load_offline(dataset, folder, pattern, digest, no_mirror, tmp_path, monkeypatch):
    copy_originals(folder, pattern, tmp_path, monkeypatch)
    assert dataset(no_mirror).rows.digest == digest


@pytest.mark.parametrize(("dataset", "folder", "pattern", "digest"), DATASETS)
def test_prepare_data_downloads_and_sets_nothing(dataset, folder, pattern, digest, no_mirror, tmp_path, monkeypatch):
    handler = partial(SimpleHTTPRequestHandler, directory=real_data(folder))
    monkeypatch.setenv("MLPLAB_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as mirror:
        threading.Thread(target=mirror.serve_forever, args=(0.01,), daemon=True).start()
        data = dataset(f"http://127.0.0.1:{mirror.server_port}")
        before = dict(vars(data))
        data.prepare_data()
        mirror.shutdown()
    assert vars(data) == before
    assert dataset(no_mirror).rows.digest == digest


def test_each_file_is_checksummed_once(no_mirror, tmp_path, monkeypatch):
    copy_originals("banknote", "*.txt", tmp_path, monkeypatch)
    monkeypatch.setattr(hashlib, "file_digest", Mock(wraps=hashlib.file_digest))
    data = Banknote(no_mirror)
    data.prepare_data()
    data.load()
    assert hashlib.file_digest.call_count == 1


def test_a_complete_cache_may_be_read_only(no_mirror, tmp_path, monkeypatch):
    copy_originals("MNIST/raw", "*.gz", tmp_path, monkeypatch)
    MNIST(no_mirror).prepare_data()
    quick = ("trainer.max_epochs=1", "model.hidden=[]", "report=false")
    with read_only(tmp_path):
        mlplab("train", "dataset=mnist", f"dataset.url={no_mirror}", *quick, before=heed_permissions).ok()


@pytest.mark.parametrize(
    ("name", "dataset"), [("mnist", MNIST), ("fashion_mnist", FashionMNIST), ("banknote", Banknote)]
)
def test_the_default_url_is_the_configs(name, dataset):
    config = yaml.safe_load((ROOT / "conf" / "dataset" / f"{name}.yaml").read_text())["dataset"]
    assert (config["_target_"], config["url"]) == (f"mlplab.data.{dataset.__name__}", dataset().url)
