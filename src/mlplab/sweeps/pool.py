"""Local worker processes. Unlike in a stock pool, a worker that dies fails only its own task."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

from mlplab.interrupts import SIGNALS, Interrupted, raising_interrupts
from mlplab.memory import free_memory
from mlplab.sweeps.engine import POLL_SECONDS, Failure, Task, run_task

SECONDS_TO_STOP = 10
MEMORY_SHARE = 0.8  # of what is free as the sweep starts


@dataclass
class Worker:
    process: Any
    pipe: Connection
    task: Task | None = None


class Pool:
    def __init__(self, cores: int, gpus: int) -> None:
        self.cores, self.gpus = cores, gpus
        self._memory = free_memory() * MEMORY_SHARE
        self._waiting: list[Task] = []
        self._workers: dict[int, Worker] = {}  # by slot; the first slots have a GPU each
        # This process has imported Lightning and computed nothing, so on Linux a fork is safe and starts at once.
        self._context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")

    def submit(self, task: Task) -> None:
        self._waiting.append(task)

    def collect(self) -> list[tuple[Task, Any]]:
        while self._waiting and (slot := self._free_slot(self._waiting[0])) is not None:
            self._start(self._waiting.pop(0), slot)
        ended = []
        ready = wait([worker.pipe for worker in self._workers.values() if worker.task], POLL_SECONDS)
        for slot, worker in list(self._workers.items()):
            if worker.pipe in ready and (task := worker.task):
                try:
                    task.progress, result = worker.pipe.recv()
                except (EOFError, OSError):
                    task.progress, result = 1.0, self._remove_dead(slot)
                if result is not None:
                    worker.task = None
                    ended.append((task, result))
        return ended

    def _free_slot(self, task: Task) -> int | None:
        busy = {slot: worker.task for slot, worker in self._workers.items() if worker.task}
        tasks = [task, *busy.values()]
        if busy and (sum(t.threads for t in tasks) > self.cores or sum(t.memory for t in tasks) > self._memory):
            return None
        slots = range(self.gpus) if task.on_gpu and self.gpus else reversed(range(max(self.cores, self.gpus)))
        return next((slot for slot in slots if slot not in busy), None)

    def _start(self, task: Task, slot: int) -> None:
        if slot not in self._workers or not self._workers[slot].process.is_alive():
            pipe, child_pipe = self._context.Pipe()
            gpu = slot % self.gpus if self.gpus > 1 else None
            process = self._context.Process(target=_worker_loop, args=(child_pipe, gpu))
            gc.freeze()  # or the collector would copy the pages that a fork shares
            try:
                _block_signals(SIGNALS)  # the worker inherits this, and takes no signal before it is ready for one
                process.start()
                self._workers[slot] = Worker(process, pipe)
            finally:
                _block_signals(())
            child_pipe.close()
        self._workers[slot].task = task
        with suppress(BrokenPipeError):  # `collect` finds it dead
            self._workers[slot].pipe.send(task)

    def _remove_dead(self, slot: int) -> Failure:
        process = self._workers.pop(slot).process
        process.join()
        return Failure(f"Its process died with code {process.exitcode}. If memory ran out, lower hydra.launcher.cores.")

    def stop(self) -> None:
        """End the workers, leaving busy ones time to record their runs as interrupted."""
        for worker in self._workers.values():
            worker.process.terminate()
        deadline = time.monotonic() + SECONDS_TO_STOP
        for worker in self._workers.values():
            worker.process.join(max(deadline - time.monotonic(), 0))
            worker.process.kill()
            worker.process.join()


@contextmanager
def local_pool(cores: int | None) -> Iterator[Pool]:
    import joblib
    import torch

    from mlplab.training.hardware import count_gpus

    # joblib respects affinity and container quotas; torch respects OMP_NUM_THREADS.
    pool = Pool(cores or min(joblib.cpu_count(), torch.get_num_threads()), count_gpus())
    try:
        yield pool
    finally:
        pool.stop()


def _block_signals(numbers: Iterable[int]) -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_SETMASK, numbers)


def _worker_loop(pipe: Connection, gpu: int | None) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    if gpu is not None:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[gpu] if visible else str(gpu)
    try:
        with suppress(Interrupted, EOFError, BrokenPipeError), raising_interrupts():
            _block_signals([signal.SIGINT])  # Ctrl-C reaches every process; the parent passes it on, and once is enough
            while True:
                pipe.send((1.0, run_task(pipe.recv(), lambda share: pipe.send((share, None)))))
    finally:
        os._exit(1)  # with no traceback, even if a second signal comes


def _die_with_parent() -> None:
    """Exit with the parent. Otherwise the workers of a killed sweep would train on, and keep its folders locked."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
