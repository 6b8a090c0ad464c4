"""Batches cut from resident tensors by indexing, with no Python per row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from lightning.pytorch import Trainer
from torch import Tensor

from mlplab.data.seeding import derive_seed
from mlplab.nn.model import ROWS_AT_ONCE, Member, in_chunks

Batch = tuple[Tensor, Tensor]
Augment = Callable[[Tensor, torch.Generator, float], Tensor]  # features, their randomness, and the progress

# Feature values gathered at once for each member: enough to hide the cost of a call, few enough to stay in cache.
BLOCK_VALUES = {"cpu": 2**22, "cuda": 2**23, "mps": 2**23}
MOST_BLOCK_STEPS = 64
MOST_RESIDENT_BYTES = 2**30


def share_done(trainer: Trainer) -> float:
    """Of the epochs, as the present one starts."""
    return trainer.current_epoch / max(trainer.max_epochs or 1, trainer.current_epoch + 1)


class Examples:
    """Some rows as one member's network and loss take them."""

    def __init__(self, inputs: Tensor, targets: Tensor, rows: np.ndarray, member: Member) -> None:
        self._rows = torch.from_numpy(rows)
        self._inputs = inputs
        self._preprocessor = member.preprocessor
        self._resident: Tensor | None = None
        self.width = member.preprocessor.width
        self.targets = member.head.encode(targets[self._rows])

    def __len__(self) -> int:
        return len(self._rows)

    def _prepare(self, rows: Tensor) -> Tensor:
        return self._preprocessor(self._inputs.index_select(0, rows))

    def place(self, device: torch.device, dtype: torch.dtype, resident: bool) -> None:
        """Features that are not resident are prepared again for each block, which costs time and saves memory."""
        self.targets = self.targets.to(device)
        if resident and self._resident is None:
            self._resident = in_chunks(lambda rows: self._prepare(rows).to(device, dtype), self._rows)

    def sample(self, seed: int, rows: int = 2**15) -> Batch:
        """Features and targets of up to so many rows, on the processor."""
        positions = torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))[:rows]
        return in_chunks(self._prepare, self._rows[positions]), self.targets.cpu()[positions]

    def features(self, positions: Tensor) -> Tensor:
        if self._resident is not None:
            return self._resident.index_select(0, positions)
        return in_chunks(self._prepare, self._rows[positions.cpu()]).to(self.targets.device)


@dataclass
class Feed:
    """What the members of one fit are fed. With several members, batches have a leading member axis."""

    train: Sequence[Examples]
    val: Sequence[Examples]
    seeds: Sequence[int]
    augment: Augment | None = None
    in_blocks: bool = False  # training batches come several at a time, along a leading step axis
    dtype: torch.dtype = torch.float32  # of the training features

    def place(self, device: torch.device) -> None:
        needed = sum(len(examples) * examples.width * 4 for examples in {*self.train, *self.val})
        room = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else MOST_RESIDENT_BYTES
        for examples in self.train:
            examples.place(device, self.dtype, needed <= room)
        for examples in self.val:
            examples.place(device, torch.float32, needed <= room)


def _gather(members: Sequence[Examples], positions: Tensor) -> Batch:
    """(members, rows) positions to (members, rows, ...) features and targets."""
    first = members[0]
    if all(examples is first for examples in members):
        flat = positions.flatten()
        features, targets = first.features(flat), first.targets.index_select(0, flat)
        return features.unflatten(0, positions.shape), targets.unflatten(0, positions.shape)
    pairs = list(zip(members, positions, strict=True))
    return (
        torch.stack([examples.features(rows) for examples, rows in pairs]),
        torch.stack([examples.targets.index_select(0, rows) for examples, rows in pairs]),
    )


class TrainBatches:
    """Each epoch's rows in a fresh order. A member with fewer rows than the others sees some of its own twice."""

    def __init__(self, feed: Feed, batch_size: int, trainer: Trainer) -> None:
        self.feed = feed
        self.trainer = trainer
        self.device = trainer.strategy.root_device
        self.rank, self.processes = trainer.global_rank, trainer.world_size
        feed.place(self.device)
        self.rows = -(-max(map(len, feed.train)) // self.processes)
        self.blocks = self._plan_blocks(batch_size)
        self.steps = sum(steps for steps, _ in self.blocks)

    def _plan_blocks(self, batch_size: int) -> list[tuple[int, int]]:
        """(steps, rows in each step) for every block of an epoch."""
        full, left_over = divmod(self.rows, batch_size)
        if left_over == 1 and full and batch_size > 1:  # BatchNorm cannot train on one row
            full, left_over = full - 1, batch_size + 1
        fitting = BLOCK_VALUES.get(self.device.type, BLOCK_VALUES["cpu"]) // (batch_size * self.feed.train[0].width)
        size = min(max(fitting, 1), MOST_BLOCK_STEPS)
        blocks = [(min(size, full - start), batch_size) for start in range(0, full, size)]
        return [*blocks, (1, left_over)] if left_over else blocks

    def steps_of(self, batch_rows: int) -> int:
        return sum(steps for steps, rows in self.blocks if rows == batch_rows)

    def __len__(self) -> int:
        return len(self.blocks) if self.feed.in_blocks else self.steps

    def __iter__(self) -> Iterator[Batch]:
        epoch, progress = self.trainer.current_epoch, share_done(self.trainer)
        members = list(zip(map(len, self.feed.train), self.feed.seeds, strict=True))
        orders = {member: self._order(*member, epoch) for member in set(members)}
        order = torch.stack([orders[member] for member in members]).to(self.device)
        generators = [
            torch.Generator(self.device).manual_seed(derive_seed("augment", seed, epoch, self.rank))
            for seed in (self.feed.seeds if self.feed.augment else ())
        ]
        spans = order.split([steps * rows for steps, rows in self.blocks], dim=1)
        for shape, positions in zip(self.blocks, spans, strict=True):
            features, targets = _gather(self.feed.train, positions)
            if self.feed.augment:
                altered = [self.feed.augment(*pair, progress) for pair in zip(features, generators, strict=True)]
                features = torch.stack(altered) if len(altered) > 1 else altered[0][None]
            # (members, steps * rows, ...) -> (steps, members, rows, ...), without the member axis for one
            features, targets = (part.unflatten(1, shape).transpose(0, 1).squeeze(1) for part in (features, targets))
            if self.feed.in_blocks:
                yield features, targets
            else:
                yield from zip(features, targets, strict=True)

    def _order(self, rows: int, seed: int, epoch: int) -> Tensor:
        if self.trainer.overfit_batches:  # type: ignore[attr-defined]
            epoch = 0  # the same batches every time
        order = torch.randperm(rows, generator=torch.Generator().manual_seed(derive_seed("order", seed, epoch)))
        wanted = self.rows * self.processes
        return (order.repeat(-(-wanted // rows)) if rows < wanted else order)[self.rank : wanted : self.processes]


class ValidationBatches:
    """Every row in order, on every process. A member with fewer rows is padded, and scored without the padding."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.sizes = torch.tensor([len(examples) for examples in feed.val])
        self.spans = torch.arange(int(self.sizes.max())).split(ROWS_AT_ONCE)

    def __len__(self) -> int:
        return len(self.spans)

    def __iter__(self) -> Iterator[Batch]:
        for span in self.spans:
            features, targets = _gather(self.feed.val, (span % self.sizes[:, None]).to(self.feed.val[0].targets.device))
            yield features.squeeze(0), targets.squeeze(0)
