"""A run's curves for the report, and the report's figures for TensorBoard."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

from mlplab.analysis.page import Picture
from mlplab.runs.curves import read_history
from mlplab.runs.event_file import EventFile
from mlplab.runs.folder import EVENTS, FIGURES, RunFolder


class Curve(NamedTuple):
    epochs: np.ndarray
    values: np.ndarray


def read_curves(folder: RunFolder) -> dict[str, Curve]:
    points: dict[str, dict[int, float]] = {}
    for epoch, scores in read_history(folder).items():
        for name, value in scores.items():
            points.setdefault(name, {})[epoch] = value
    return {name: Curve(np.array(list(own)), np.array(list(own.values()))) for name, own in points.items()}


def write_figures(folder: RunFolder, pictures: Sequence[Picture], epoch: int) -> None:
    """Write the figures to an event file of their own, so that a second report replaces the first's."""
    for file in folder.path.glob(f"{EVENTS}*{FIGURES}"):
        file.unlink()
    writer = EventFile(folder.path, FIGURES)
    for picture in pictures:
        image = Summary.Image(width=picture.size[0], height=picture.size[1], encoded_image_string=picture.png)
        summary = Summary(value=[Summary.Value(tag=f"report/{picture.name}", image=image)])
        writer.add_event(Event(step=epoch, summary=summary))
