"""TensorBoard's curves and HParams tab for one run."""

import hashlib
import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_only
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from mlplab.runs.event_file import EventFile
from mlplab.runs.folder import EVENTS

SCORES = ".scores"


class RunTensorBoardLogger(TensorBoardLogger):
    """Writes scalars straight to the run folder. The stock writer's queue is lost in a kill; it remains `experiment`.

    The HParams tab shows the last point of every curve beside a run's settings. So the settings go to the
    subfolder `final`, whose only points are the saved model's scores.
    """

    def __init__(self, save_dir: str) -> None:
        super().__init__(save_dir, name="", version="", default_hp_metric=False)
        self._final = Path(save_dir, "final")

    @cached_property
    def _events(self) -> EventFile:
        return EventFile(Path(self.save_dir))

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._events.add_event(_scalars(metrics, step or 0))

    @rank_zero_only
    def log_hyperparams(self, params: Any, *_: Any, **__: Any) -> None:
        folder = Path(self.save_dir)
        trial = f"{folder.name[-24:]}-{hashlib.sha256(bytes(folder)).hexdigest()[:6]}"  # equal ids would be averaged
        settings = {key: value if isinstance(value, int | float) else str(value) for key, value in params.items()}
        self._final.mkdir(exist_ok=True)
        EventFile(self._final).add_event(Event(summary=hparams_pb(settings, trial, time.time())))

    def log_final_scores(self, scores: Mapping[str, float], step: int) -> None:
        self._final.mkdir(exist_ok=True)
        for earlier in self._final.glob(f"{EVENTS}*{SCORES}"):  # those of a run that has since been resumed
            earlier.unlink()
        EventFile(self._final, SCORES).add_event(_scalars(scores, step))

    def forget_from(self, step: int) -> None:
        """Tell TensorBoard to drop the points from this step on, which a resumed run will log again."""
        self._events.add_event(Event(step=step, session_log=SessionLog(status=SessionLog.START)))

    def save(self) -> None:
        """Write no hparams.yaml, since config.yaml has the settings."""


def _scalars(scores: Mapping[str, float], step: int) -> Event:
    values = [Summary.Value(tag=tag, simple_value=float(value)) for tag, value in scores.items()]
    return Event(wall_time=time.time(), step=step, summary=Summary(value=values))
