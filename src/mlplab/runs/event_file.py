"""An event file for TensorBoard, written without a thread."""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from mlplab.runs.atomic import blaming
from mlplab.runs.folder import EVENTS


class EventFile:
    """Appends each event at once. A kill would lose the stock writer's queue, and its thread prints its faults."""

    def __init__(self, folder: Path, suffix: str = "") -> None:
        self.path = folder / f"{EVENTS}{time.time():.6f}{suffix}"  # readers take them in this order
        self.add_event(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def add_event(self, event: Event) -> None:
        with blaming(self.path), self.path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
