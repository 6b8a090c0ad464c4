"""Ctrl-C and SIGTERM as one exception. Left alone, Lightning ends on SIGTERM with exit code 0."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(BaseException):
    """Not an Exception, so that nothing takes it for a failed job and goes on to the next."""

    def __init__(self, number: int = signal.SIGINT) -> None:
        super().__init__(number)
        self.exit_code = 128 + number


def _raise(number: int, _: object) -> NoReturn:
    raise Interrupted(number)


@contextmanager
def raising_interrupts() -> Iterator[None]:
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, _raise) for number in SIGNALS if in_main_thread}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
