"""Keeps training on several threads quick while other programs want the same cores.

Between two operations OpenMP's threads spin, which is quickest on idle cores. On shared ones they spin away the very
time that their partner is waiting for, and a run takes seven times as long. Using fewer threads would change the
rounding; sleeping instead of spinning changes nothing. GNU OpenMP reads GOMP_SPINCOUNT only when it is loaded, but as
its manual says it also stops spinning while there are more OpenMP threads than cores. So we park some.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

import torch

LOOK_EVERY = 0.1  # seconds
CROWDED, CLEAR = 0.25, 0.15  # shares of that time that our threads stood in line for a core
THREADS = Path("/proc/self/task")


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with ExitStack() as watching:
            if count > 1 and THREADS.is_dir():
                watching.enter_context(_in_background(_watch, count))
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _in_background(work: Callable[..., None], *arguments: object) -> Iterator[None]:
    over = Event()
    thread = Thread(target=work, args=(over, *arguments), daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def _watch(over: Event, count: int) -> None:
    shares = _waiting_shares(over)
    for share in shares:
        if share > CROWDED:
            with ExitStack() as parked:
                for _ in range(-(-len(os.sched_getaffinity(0)) // (count - 1)) - 1):
                    parked.enter_context(_in_background(_park_a_team))
                next((share for share in shares if share < CLEAR), None)


def _park_a_team(over: Event) -> None:
    torch.zeros(2**17)  # large enough for OpenMP to give this thread a team, which lasts as long as it does
    over.wait()


def _waiting_shares(over: Event) -> Iterator[float]:
    then, before = time.monotonic_ns(), _waited()
    while not over.wait(LOOK_EVERY):
        now, after = time.monotonic_ns(), _waited()
        yield sum(waited - before.get(thread, waited) for thread, waited in after.items()) / (now - then)
        then, before = now, after


def _waited() -> dict[Path, int]:
    """Read the nanoseconds that each thread of this process has been ready to run but without a core."""
    waited = {}
    for thread in THREADS.iterdir():
        with suppress(OSError):  # it has just ended
            waited[thread] = int((thread / "schedstat").read_text().split()[1])
    return waited
