"""What runs a sweep's tasks: the local pool, or Ray."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(eq=False)
class Task:
    """`function(*arguments, report)`, where `report(share)` tells how much is done."""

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


class Engine(Protocol):
    cores: int
    gpus: int

    def submit(self, task: Task) -> None:
        """Tasks start in this order, as threads, GPUs and memory allow."""

    def collect(self) -> list[tuple[Task, Any]]:
        """The tasks that have ended, with their results. Waits a moment at most."""


PATIENCE = 0.2  # seconds that `collect` waits
