"""Ctrl-C and SIGTERM as one exception. Left alone, Lightning ends on SIGTERM with exit code 0."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(BaseException):
    """Ctrl-C or SIGTERM. It is not an Exception, so that no handler mistakes it for a failed job and carries on."""

    def __init__(self, number: int = signal.SIGINT) -> None:
        super().__init__(number)
        self.exit_code = 128 + number


@contextmanager
def raising_interrupts() -> Iterator[None]:
    """Raise `Interrupted` on a signal, even where a library would wrap or swallow the exception."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    report_unraisable = sys.unraisablehook

    def interrupt(number: int, _: object) -> NoReturn:
        received.append(number)
        raise Interrupted(number)

    def send_again(unraisable: "sys.UnraisableHookArgs") -> None:
        if isinstance(unraisable.exc_value, Interrupted):  # raised in a finaliser
            threading.Timer(0.05, signal.raise_signal, received[-1:]).start()
        else:
            report_unraisable(unraisable)

    previous = {number: signal.signal(number, interrupt) for number in SIGNALS}
    sys.unraisablehook = send_again
    try:
        yield
    except Exception:
        if received:
            raise Interrupted(received[0]) from None
        raise
    finally:
        sys.unraisablehook = report_unraisable
        for number, handler in previous.items():
            signal.signal(number, handler)
