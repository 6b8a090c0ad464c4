"""`curves.jsonl`: a run's own record of its curves, whichever loggers it has. A line is a step and its values."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress

from mlplab.runs import atomic
from mlplab.runs.folder import EVENTS, FIGURES, RunFolder
from mlplab.runs.result import Scores

History = dict[int, Scores]  # by epoch, counted from 1


def append_scores(folder: RunFolder, step: int, scores: Mapping[str, float]) -> None:
    with atomic.blaming(folder.curves_file), folder.curves_file.open("a", encoding="utf-8") as file:
        file.write(_line(step, scores))


def write_history(folder: RunFolder, history: History) -> None:
    atomic.write_text(folder.curves_file, "".join(_line(step, scores) for step, scores in history.items()))


def read_history(folder: RunFolder) -> History:
    history: History = {}
    for step, scores in _lines(folder) if folder.curves_file.exists() else _format_1_events(folder):
        history.setdefault(step, {}).update(scores)
    return dict(sorted(history.items()))


def _line(step: int, scores: Mapping[str, float]) -> str:
    return json.dumps({**scores, "step": step}) + "\n"


def _lines(folder: RunFolder) -> Iterator[tuple[int, Scores]]:
    for line in folder.curves_file.read_bytes().splitlines():
        with suppress(ValueError):  # a kill or a full disk may have cut it short
            scores = json.loads(line)
            yield scores.pop("step"), scores


def _format_1_events(folder: RunFolder) -> Iterator[tuple[int, Scores]]:
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    for file in sorted(file for file in folder.path.glob(f"{EVENTS}*") if file.suffix != FIGURES):
        for event in LegacyEventFileLoader(str(file)).Load():
            if scores := {v.tag: v.simple_value for v in event.summary.value if v.HasField("simple_value")}:
                yield event.step, scores
