"""Calling a function in a process of its own, for native code that aborts when it cannot have the memory it wants."""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import BufferingHandler
from typing import TypeVar

import psutil

T = TypeVar("T")


class CapExceeded(Exception):
    """The process died, or was stopped for its memory or its time."""


def call_capped(function: Callable[[], T], memory: int, cpu_seconds: float) -> T:
    """Return the result of a picklable function, or raise its exception. Its log messages are passed on."""
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "POLARS_MAX_THREADS": "1"}
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as reply:
        pickle.dump((function, memory), request)
        request.seek(0)
        with subprocess.Popen(command, stdin=request, stdout=reply, stderr=subprocess.PIPE, env=environment) as child:
            try:
                errors = _watch(child, memory, cpu_seconds)
            finally:
                child.kill()
        if child.returncode == 1:  # Python's own failure, such as a full disk, and not the function's
            raise ChildProcessError(errors.decode(errors="replace").strip().rpartition("\n")[2])
        if child.returncode:
            raise CapExceeded
        reply.seek(0)
        result, error, messages = pickle.load(reply)
    for name, level, message in messages:
        logging.getLogger(name).log(level, message)
    if error:
        raise error
    return result


def _watch(child: "subprocess.Popen[bytes]", memory: int, cpu_seconds: float) -> bytes:
    """Wait for the child and return its stderr. Polling works on every system, unlike resource limits."""
    while True:
        with suppress(subprocess.TimeoutExpired):
            return child.communicate(timeout=0.02)[1]
        with suppress(psutil.Error):
            process = psutil.Process(child.pid)
            if process.memory_info().rss > memory or process.cpu_times().user > cpu_seconds:
                raise CapExceeded


def _answer() -> None:
    function, memory = pickle.load(sys.stdin.buffer)
    if sys.platform == "linux":  # here a large allocation fails at once, before any of it is spent
        import resource

        inherited, hard = resource.getrlimit(resource.RLIMIT_DATA)
        limit = psutil.Process().memory_info().data + memory
        if inherited == resource.RLIM_INFINITY or limit < inherited:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    logging.getLogger("mlplab").addHandler(handler := BufferingHandler(capacity=sys.maxsize))
    result, error = None, None
    try:
        result = function()
    except MemoryError:
        os.abort()
    except Exception as raised:
        error = raised
    except BaseException:  # a panic in Rust, which is how a failed allocation can surface
        os.abort()
    messages = [(record.name, record.levelno, record.getMessage()) for record in handler.buffer]
    pickle.dump((result, error, messages), sys.stdout.buffer)
    sys.stdout.flush()


if __name__ == "__main__":
    _answer()
