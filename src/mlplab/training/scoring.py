"""Each member's loss and metrics over an epoch, computed once at its end instead of at every step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mlplab.nn.heads import Head, Outcome
from mlplab.nn.stack import call_member
from mlplab.runs.record import Scores

Metrics = Mapping[str, Callable[[Outcome], float]]

# Output values per member. In a larger epoch the training metrics, though not the loss, cover every n-th row.
MOST_KEPT_TRAINING_OUTPUTS = 2**17


def score(metrics: Metrics, outcome: Outcome) -> Scores:
    return {name: float(metric(outcome)) for name, metric in metrics.items()}


class Tally:
    """What the steps of one pass produced. Every tensor has a leading member axis."""

    def __init__(self, stride: int = 1) -> None:
        self.stride = stride
        self.outputs: list[Tensor] = []
        self.targets: list[Tensor] = []
        self.losses: list[Tensor] = []
        self.rows: list[int] = []

    def add(self, outputs: Tensor, targets: Tensor, loss: Tensor | None = None) -> None:
        self.outputs.append(outputs.detach()[:, :: self.stride].contiguous())
        self.targets.append(targets[:, :: self.stride].contiguous())
        if loss is not None:
            self.losses.append(loss.detach())
            self.rows.append(outputs.shape[1])

    def mean_losses(self) -> list[float]:
        """Every row weighs once, whatever the size of its batch."""
        rows = torch.tensor(self.rows, dtype=torch.float64)
        return (rows @ torch.stack(self.losses).cpu().double() / rows.sum()).tolist()

    def joined(self) -> tuple[Tensor, Tensor]:
        return torch.cat(self.outputs, 1).float(), torch.cat(self.targets, 1)


@dataclass(frozen=True)
class Scorer:
    heads: Sequence[Head]  # one per member
    metrics: Metrics
    train_rows: int
    val_rows: Sequence[int]

    def training_tally(self) -> Tally:
        return Tally(stride=-(-self.train_rows * self.heads[0].outputs // MOST_KEPT_TRAINING_OUTPUTS))

    @torch.no_grad()
    def training(self, tally: Tally, members: Sequence[int]) -> dict[int, Scores]:
        losses, (outputs, targets) = tally.mean_losses(), tally.joined()
        return {
            member: self._scores("train", member, losses[member], outputs[member], targets[member])
            for member in members
        }

    @torch.no_grad()
    def validation(self, tally: Tally, loss: nn.Module, members: Sequence[int]) -> dict[int, Scores]:
        outputs, targets = tally.joined()
        scores = {}
        for member in members:
            unpadded = outputs[member, : self.val_rows[member]], targets[member, : self.val_rows[member]]
            scores[member] = self._scores("val", member, float(call_member(loss, member, *unpadded)), *unpadded)
        return scores

    def _scores(self, split: str, member: int, loss: float, outputs: Tensor, targets: Tensor) -> Scores:
        if outputs.is_mps:  # it has no float64
            outputs, targets = outputs.cpu(), targets.cpu()
        head = self.heads[member]
        scores = {"loss": loss, **score(self.metrics, head.outcome(head(outputs), head.decode(targets)))}
        return {f"{split}/{name}": value for name, value in scores.items()}
