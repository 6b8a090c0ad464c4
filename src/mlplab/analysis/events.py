"""A run's TensorBoard events: curves are read from them, and the report's figures added to them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary

from mlplab.analysis.page import Picture
from mlplab.runs.event_file import EventFile
from mlplab.runs.folder import EVENTS, RunFolder

FIGURES = ".figures"


class Curve(NamedTuple):
    epochs: np.ndarray
    values: np.ndarray


def read_curves(folder: RunFolder) -> dict[str, Curve]:
    points: dict[str, dict[int, float]] = {}
    for file in sorted(file for file in folder.path.glob(f"{EVENTS}*") if file.suffix != FIGURES):
        for event in LegacyEventFileLoader(str(file)).Load():
            if event.session_log.status == SessionLog.START:  # a resumed run repeats the epochs from here on
                points = {tag: {at: v for at, v in own.items() if at < event.step} for tag, own in points.items()}
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    points.setdefault(value.tag, {})[event.step] = value.simple_value
    return {tag: Curve(np.array(list(own)), np.array(list(own.values()))) for tag, own in points.items() if own}


def write_figures(folder: RunFolder, pictures: Sequence[Picture], epoch: int) -> None:
    """In a file of their own, so that a second report replaces the first's and the curves stay quick to read."""
    for file in folder.path.glob(f"{EVENTS}*{FIGURES}"):
        file.unlink()
    writer = EventFile(folder.path, FIGURES)
    for picture in pictures:
        image = Summary.Image(width=picture.size[0], height=picture.size[1], encoded_image_string=picture.png)
        summary = Summary(value=[Summary.Value(tag=f"report/{picture.name}", image=image)])
        writer.add_event(Event(step=epoch, summary=summary))
