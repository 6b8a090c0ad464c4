"""The runs that one fit serves: usually one, or the jobs of a sweep that share a stack."""

from collections.abc import Mapping
from dataclasses import dataclass

from mlplab.runs.folder import Config, RunFolder
from mlplab.runs.record import Scores


@dataclass
class Run:
    config: Config
    folder: RunFolder
    members: range  # its places in the stack: one, or one for each fold
    data_hash: str | None = None
    over: bool = False  # it has stopped early or diverged, while the stack may go on

    def mean(self, scores: Mapping[int, Scores]) -> Scores:
        own = [scores[member] for member in self.members if member in scores]
        return {name: sum(values[name] for values in own) / len(own) for name in own[0]} if own else {}
