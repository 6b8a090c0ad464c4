"""Losses and metrics over an epoch, computed once at its end instead of at every step."""

from collections.abc import Iterable, Mapping
from typing import Self

import torch
from torch import Tensor

from mlplab.nn.heads import Head, Outcome
from mlplab.nn.loss_wrappers import split_weights
from mlplab.nn.metrics import Metrics, score
from mlplab.runs.result import Scores

# Output values per member. In a larger epoch the training metrics, though not the loss, cover every n-th row.
MAX_KEPT_TRAINING_OUTPUTS = 2**17


def outcome_of(head: Head, values: Tensor, targets: Tensor, is_weighted: bool) -> Outcome:
    """Set values beside a batch's encoded targets."""
    encoded, weights = split_weights(targets, head, is_weighted)
    return head.outcome(values, head.decode(encoded), weights)


def score_member(metrics: Metrics, head: Head, outputs: Tensor, targets: Tensor, is_weighted: bool) -> Scores:
    if outputs.is_mps:  # it has no float64
        outputs, targets = outputs.cpu(), targets.cpu()
    return score(metrics, outcome_of(head, head(outputs), targets, is_weighted))


def mean_scores(scores: Mapping[int, Scores], members: Iterable[int] | None = None) -> Scores:
    """Average over these members, or over all."""
    own = [scores[member] for member in (scores if members is None else members) if member in scores]
    return {name: sum(values[name] for values in own) / len(own) for name in own[0]} if own else {}


def prefixed(prefix: str, scores: Scores) -> Scores:
    return {f"{prefix}/{name}": value for name, value in scores.items()}


class EpochOutputs:
    """What the steps of one pass produced. Every tensor has a leading member axis."""

    def __init__(self, stride: int = 1) -> None:
        self.stride = stride
        self.outputs: list[Tensor] = []
        self.targets: list[Tensor] = []
        self.losses: list[Tensor] = []
        self.rows: list[int] = []

    @classmethod
    def sampling(cls, values: int) -> Self:
        """Keep a bounded sample of an epoch that has so many output values."""
        return cls(stride=-(-values // MAX_KEPT_TRAINING_OUTPUTS))

    def add(self, outputs: Tensor, targets: Tensor, loss: Tensor | None = None) -> None:
        self.outputs.append(outputs.detach()[:, :: self.stride].contiguous())
        self.targets.append(targets[:, :: self.stride].contiguous())
        if loss is not None:
            self.losses.append(loss.detach())
            self.rows.append(outputs.shape[1])

    def mean_losses(self) -> list[float]:
        """Average each member's loss. Every row weighs once, whatever the size of its batch."""
        rows = torch.tensor(self.rows, dtype=torch.float64)
        return (rows @ torch.stack(self.losses).cpu().double() / rows.sum()).tolist()

    def joined(self) -> tuple[Tensor, Tensor]:
        return torch.cat(self.outputs, 1).float(), torch.cat(self.targets, 1)
