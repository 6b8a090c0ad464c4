"""A sweep's tasks on Ray, which is kept to loopback."""

import logging
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from mlplab.errors import UserError, describe, first_line
from mlplab.extras import import_extra
from mlplab.interrupts import raising_interrupts
from mlplab.sweeps.engine import POLL_SECONDS, Failure, Task, run_task

LOOPBACK = "127.0.0.1"
ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system; otherwise Ray looks for an outward address to bind
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
OBJECT_STORE_BYTES = 2**27  # only configs and results pass through it


class RayEngine:
    def __init__(self, ray: Any, cores: int | None) -> None:
        self._ray, self._resources = ray, ray.cluster_resources()
        self.cores = int(min(self._resources["CPU"], cores or self._resources["CPU"]))
        self.gpus = int(self._resources.get("GPU", 0))
        self._call = ray.remote(max_retries=0, max_calls=0)(_call)
        self._waiting: list[Task] = []
        self._running: dict[Any, Task] = {}

    def submit(self, task: Task) -> None:
        self._waiting.append(task)

    def collect(self) -> list[tuple[Task, Any]]:
        while self._waiting and sum(task.threads for task in self._running.values()) < self.cores:
            task = self._waiting.pop(0)
            memory = int(min(task.memory, self._resources["memory"] / self.cores * task.threads))
            needs = {"num_cpus": task.threads, "num_gpus": int(task.on_gpu and self.gpus > 0), "memory": memory}
            self._running[self._call.options(**needs).remote(task, Path.cwd())] = task
        time.sleep(POLL_SECONDS / 4)  # a signal that arrives within Ray's own wait comes out as a SystemError
        ready, _ = self._ray.wait(list(self._running), num_returns=len(self._running), timeout=0)
        return [(self._running.pop(reference), self._result(reference)) for reference in ready]

    def _result(self, reference: Any) -> Any:
        try:
            return self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            return Failure(first_line(describe(error)))


def _call(task: Task, directory: Path) -> Any:
    os.chdir(directory)
    return run_task(task, lambda share: None)


@contextmanager
def ray_engine(address: str | None, cores: int | None) -> Iterator[RayEngine]:
    if address is not None and not re.fullmatch(rf"{re.escape(LOOPBACK)}:\d+", str(address)):
        raise UserError(f"hydra.launcher.address={address} is not on this machine. Use {LOOPBACK}:PORT, or null.")
    # A private instance gets a token of its own, or Ray would leave one in the user's home.
    token = {} if address else {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with patch.dict(os.environ, ENVIRONMENT | token):
        ray = import_extra("ray", "ray")
        private = {
            "include_dashboard": False,
            "num_cpus": cores,
            "object_store_memory": OBJECT_STORE_BYTES,
            "resources": {"TPU": 0},  # Ray would ask a metadata server about any that it found
        }
        # Even with no dashboard and no usage statistics, this server asks cloud metadata addresses where it runs.
        with patch("ray._private.node.Node.start_api_server"):
            ray.init(
                address or "local",  # and never one from RAY_ADDRESS or an earlier instance
                _node_ip_address=LOOPBACK,
                logging_level=logging.ERROR,
                log_to_driver=False,
                **({} if address else private),
            )
        try:
            with raising_interrupts():  # Ray has put in its own handler for SIGTERM
                yield RayEngine(ray, cores)
        finally:
            ray.shutdown()
