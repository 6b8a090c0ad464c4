"""Runs the real `mlplab` command in a process of its own, forked from one that has done the slow imports."""

import json
import multiprocessing
import os
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    [
        *("harness", "mlplab.entry", "mlplab.training.train", "mlplab.training.fast.fallback", "mlplab.sweeps.work"),
        *("mlplab.data.iris", "mlplab.data.table.datamodule", "mlplab.analysis.report", "mlplab.inference.predictor"),
        *("sklearn.ensemble", "jinja2", "networkx", "onnxscript.optimizer", "torch.onnx._internal.exporter._core"),
    ]
)


@dataclass
class Result:
    code: int
    out: str
    err: str

    def ok(self):
        assert self.code == 0, self.err
        return self

    def refused(self, *words):
        """A short message with these words, a non-zero exit and no traceback."""
        assert self.code != 0, self.out
        assert "Traceback" not in self.err, self.err
        assert len(self.err.strip().splitlines()) <= 3, self.err
        for word in words:
            assert word in self.err, self.err
        return self


def _run(arguments, cwd, environment, streams, before):
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    os.chdir(cwd)
    for number, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(Path(streams, name), os.O_WRONLY), number)

    from mlplab.cli import main

    if before:
        before()
    main(arguments)


class Command:
    """A started `mlplab ARGUMENTS`; `pid` can be signalled. The child calls `before` first, to set up a fault."""

    def __init__(self, *arguments, cwd=None, env=None, before=None):
        self._streams = tempfile.TemporaryDirectory()
        for name in ("out", "err"):
            Path(self._streams.name, name).touch()
        environment = os.environ | {key: str(value) for key, value in (env or {}).items()}
        details = (list(map(str, arguments)), str(cwd or self._streams.name), environment, self._streams.name, before)
        self._process = _processes.Process(target=_run, args=details)
        self._process.start()
        self.pid = self._process.pid

    def wait_until(self, condition, timeout=120):
        deadline = time.monotonic() + timeout
        while not condition():
            assert self._process.is_alive(), self.wait().err
            assert time.monotonic() < deadline
            time.sleep(0.005)

    def wait(self, timeout=300):
        self._process.join(timeout)
        self._process.kill()
        with self._streams as folder:
            return Result(self._process.exitcode, *(Path(folder, name).read_text() for name in ("out", "err")))


def mlplab(*arguments, **options):
    return Command(*arguments, **options).wait()


def train(folder, *overrides, **options):
    """Trains into `folder`, which must succeed, and returns its metrics.json. The report is off unless asked for."""
    mlplab("train", "report=false", *overrides, f"hydra.run.dir={folder}", **options).ok()
    return record(folder)


def record(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def real_data(*relative):
    """A path under MLPLAB_DATA. Where it is absent the test is skipped; in CI it fails."""
    from mlplab.data.downloads import cache_folder

    path = cache_folder().joinpath(*relative)
    if not path.exists():
        require(f"{Path(*relative)} is not in the data folder (MLPLAB_DATA)")
    return path


def require(missing):
    (pytest.fail if os.environ.get("MLPLAB_NO_SKIPS") else pytest.skip)(missing)
