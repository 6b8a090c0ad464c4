"""What runs a sweep's tasks: the local pool, or Ray."""

import errno
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from mlplab.errors import UserError, describe

PATIENCE = 0.2  # seconds that `collect` waits
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class Halted(UserError):
    """A fault of the machine, and of no job. Once it is mended, the sweep can go on."""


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
class Lost:
    """The result of a task that raised, or whose process died."""

    cause: str
    ends_sweep: bool = False  # every other task would meet the same fault


def attempt(task: Task, report: Callable[[float], None]) -> Any:
    """Run a task in a worker, and return its result or why there is none."""
    try:
        return task.function(*task.arguments, report)
    except Exception as error:
        return Lost(describe(error), ends_sweep=isinstance(error, OSError) and error.errno in DISK_FULL)


class Engine(Protocol):
    cores: int
    gpus: int

    def submit(self, task: Task) -> None:
        """Queue a task. They start in this order, as threads, GPUs and memory allow."""

    def collect(self) -> list[tuple[Task, Any]]:
        """Return the tasks that have ended, with their results, after a moment's wait at most."""


def ended(engine: Engine) -> Iterator[tuple[Task, Any]]:
    for task, result in engine.collect():
        if isinstance(result, Lost) and result.ends_sweep:
            raise Halted(result.cause)
        yield task, result
