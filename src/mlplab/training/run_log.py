"""What libraries have to say during a fit goes to the run's log, and not to the terminal."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from lightning.pytorch import Callback

LOGGERS = ("mlplab", "lightning", "lightning.pytorch", "lightning.fabric", "py.warnings", "hydra.utils")
# Lightning's tips and advertisements, and its advice on loaders and schedulers that is beside the point here.
NOISE = (
    "💡",
    "Tip:",
    "available:",
    "logging interval",
    "before `optimizer.step()`",
    "GPU available but",
    "LeafSpec",
    "to estimate number",
    "exists and is not empty",
)


class RunLog(logging.Handler):
    """Holds messages back until there are files to write them to, so that a refused run leaves none."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self.files: Sequence[Path] = ()
        self._held: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        line = self.format(record)
        if not any(noise in line for noise in NOISE):
            self._held.append(line + "\n")
        if self.files and self._held:
            for file in self.files:
                append(file, "".join(self._held))
            self._held.clear()


class LogInOtherProcesses(Callback):
    """Sends a spawned process's messages to the log, from the moment that it unpickles its callbacks."""

    def __init__(self, file: Path) -> None:
        self.file = file

    def __setstate__(self, state: dict[str, Path]) -> None:
        self.file, self._capture = state["file"], captured_log()
        self._capture.__enter__().files = [self.file]


def append(file: Path, text: str) -> None:
    # A full disk is reported by the write that matters.
    with suppress(OSError), file.open("a", encoding="utf-8") as log:
        log.write(text)


@contextmanager
def captured_log() -> Iterator[RunLog]:
    handler, loggers = RunLog(), [logging.getLogger(name) for name in LOGGERS]
    before = [(logger.handlers, logger.propagate, logger.level) for logger in loggers]
    for logger in loggers:
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: logging.getLogger("py.warnings").warning("%s", message)
            yield handler
    finally:
        for logger, (handlers, propagate, level) in zip(loggers, before, strict=True):
            logger.handlers, logger.propagate = handlers, propagate
            logger.setLevel(level)
