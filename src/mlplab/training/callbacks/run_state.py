"""What a checkpoint holds about its run."""

import time
from typing import Any

from lightning.pytorch import Callback


class RunState(Callback):
    """Keeps the hash of the data, and the seconds of fitting summed over a run's starts."""

    def __init__(self, data_hash: str, started: float) -> None:
        self.data_hash, self._started, self._earlier = data_hash, started, 0.0

    @property
    def seconds(self) -> float:
        return self._earlier + time.time() - self._started

    def state_dict(self) -> dict[str, Any]:
        return {"data_hash": self.data_hash, "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._earlier = state_dict["seconds"]
