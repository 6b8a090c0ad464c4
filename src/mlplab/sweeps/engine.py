"""The interface of what runs a sweep's tasks: the local pool, or Ray."""

import errno
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from mlplab.errors import UserError, describe

POLL_SECONDS = 0.2
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class Halted(UserError):
    """A fault of the machine rather than of a job. Once it is fixed, the sweep can continue."""


@dataclass(eq=False)
class Task:
    """A call of `function(*arguments, report)`, where `report(share)` tells how much is done."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    threads: int = 1
    on_gpu: bool = False
    memory: int = 0  # bytes
    progress: float = 0.0


@dataclass(frozen=True)
class Failure:
    """The result of a task that raised, or whose process died."""

    cause: str
    ends_sweep: bool = False  # every other task would meet the same fault


def run_task(task: Task, report: Callable[[float], None]) -> Any:
    """Run a task in a worker, and return its result or why there is none."""
    try:
        return task.function(*task.arguments, report)
    except Exception as error:
        return Failure(describe(error), ends_sweep=isinstance(error, OSError) and error.errno in DISK_FULL)


class Engine(Protocol):
    cores: int
    gpus: int

    def submit(self, task: Task) -> None:
        """Queue a task. They start in this order, as threads, GPUs and memory allow."""

    def collect(self) -> list[tuple[Task, Any]]:
        """Return the tasks that have ended, with their results, waiting at most `POLL_SECONDS`."""


def ended_tasks(engine: Engine) -> Iterator[tuple[Task, Any]]:
    for task, result in engine.collect():
        if isinstance(result, Failure) and result.ends_sweep:
            raise Halted(result.cause)
        yield task, result
