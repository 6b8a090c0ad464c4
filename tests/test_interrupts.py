"""A signal stops the work wherever it arrives."""

import signal
import time

import pytest

from mlplab.interrupts import Interrupted, raising_interrupts


def test_a_library_cannot_turn_it_into_another_error():
    with pytest.raises(Interrupted) as stop, raising_interrupts():
        try:
            signal.raise_signal(signal.SIGTERM)
        except Interrupted:
            raise ImportError("half imported") from None
    assert stop.value.exit_code == 143


def test_it_is_not_lost_in_a_finaliser():
    class Unlucky:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(Interrupted), raising_interrupts():
        Unlucky()
        for _ in range(6000):
            time.sleep(0.01)
