"""Loaders that cut batches from cached tensors by indexing, with no Python per row."""

import itertools
from collections.abc import Iterator, Sequence

import torch
from lightning.pytorch import Trainer
from torch import Tensor

from mlplab.data.folds import Batch, PreparedData, Subset
from mlplab.data.seeding import derive_seed
from mlplab.nn.model import ROWS_AT_ONCE

# Feature values gathered at once for each member: enough to hide the cost of a call, few enough to stay in cache.
BLOCK_VALUES = {"cpu": 2**22, "cuda": 2**23, "mps": 2**23}
MAX_BLOCK_STEPS = 64
MAX_CACHED_BYTES = 2**30


def training_progress(trainer: Trainer) -> float:
    """Return the share of the epochs that are done as the current one starts."""
    return trainer.current_epoch / max(trainer.max_epochs or 1, trainer.current_epoch + 1)


def _device_of(trainer: Trainer | None) -> torch.device:
    return trainer.strategy.root_device if trainer else torch.device("cpu")


def _fits_in_memory(data: PreparedData, device: torch.device) -> bool:
    needed = sum((len(fold.train) + len(fold.val)) * fold.preprocessor.width * 4 for fold in set(data.folds))
    return needed <= (torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else MAX_CACHED_BYTES)


def _gather(subsets: Sequence[Subset], positions: Tensor) -> list[Tensor]:
    """Turn (members, rows) positions into (members, rows, ...) features and targets."""
    if all(subset is subsets[0] for subset in subsets):
        return [part.unflatten(0, positions.shape) for part in subsets[0].batch(positions.flatten())]
    batches = [subset.batch(own) for subset, own in zip(subsets, positions, strict=True)]
    return [torch.stack(parts) for parts in zip(*batches, strict=True)]


class TrainLoader:
    """Each epoch's rows in a fresh order. A member with fewer rows than the others sees some of its own twice."""

    def __init__(self, data: PreparedData, batch_size: int, trainer: Trainer | None) -> None:
        self.data, self.trainer, self.device = data, trainer, _device_of(trainer)
        self.rank, self.processes = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        self.subsets = [fold.train for fold in data.folds]
        cache = _fits_in_memory(data, self.device)
        for subset in set(self.subsets):
            subset.to(self.device, data.dtype, cache)
        self.rows = -(-max(map(len, self.subsets)) // self.processes)
        self.blocks = self._plan_blocks(batch_size)
        self.steps = sum(steps for steps, _ in self.blocks)
        self._passes = itertools.count()

    def _plan_blocks(self, batch_size: int) -> list[tuple[int, int]]:
        """List (steps, rows in each step) for every block of an epoch."""
        full, left_over = divmod(self.rows, batch_size)
        if left_over == 1 and full and batch_size > 1:  # BatchNorm cannot train on one row
            full, left_over = full - 1, batch_size + 1
        values = BLOCK_VALUES.get(self.device.type, BLOCK_VALUES["cpu"])
        size = min(max(values // (batch_size * self.subsets[0].preprocessor.width), 1), MAX_BLOCK_STEPS)
        blocks = [(min(size, full - start), batch_size) for start in range(0, full, size)]
        return [*blocks, (1, left_over)] if left_over else blocks

    def steps_of(self, batch_rows: int) -> int:
        return sum(steps for steps, rows in self.blocks if rows == batch_rows)

    def __len__(self) -> int:
        return len(self.blocks) if self.data.in_blocks else self.steps

    def __iter__(self) -> Iterator[Batch]:
        trainer, augment = self.trainer, self.data.augment
        epoch, progress = (trainer.current_epoch, training_progress(trainer)) if trainer else (next(self._passes), 0)
        members = list(zip(map(len, self.subsets), self.data.seeds, strict=True))
        orders = {member: self._order(*member, epoch) for member in set(members)}
        order = torch.stack([orders[member] for member in members]).to(self.device)
        generators = [
            torch.Generator(self.device).manual_seed(derive_seed("augment", seed, epoch, self.rank))
            for seed in (self.data.seeds if augment else ())
        ]
        spans = order.split([steps * rows for steps, rows in self.blocks], dim=1)
        for shape, positions in zip(self.blocks, spans, strict=True):
            features, targets = _gather(self.subsets, positions)
            if augment:
                altered = [augment(*pair, progress) for pair in zip(features, generators, strict=True)]
                features = torch.stack(altered) if len(altered) > 1 else altered[0][None]
            # (members, steps * rows, ...) -> (steps, members, rows, ...), without the member axis for one
            features, targets = (part.unflatten(1, shape).transpose(0, 1).squeeze(1) for part in (features, targets))
            if self.data.in_blocks:
                yield Batch(features, targets)
            else:
                yield from map(Batch, features, targets)

    def _order(self, rows: int, seed: int, epoch: int) -> Tensor:
        if getattr(self.trainer, "overfit_batches", 0):
            epoch = 0  # the same batches every time
        order = torch.randperm(rows, generator=torch.Generator().manual_seed(derive_seed("order", seed, epoch)))
        wanted = self.rows * self.processes
        return (order.repeat(-(-wanted // rows)) if rows < wanted else order)[self.rank : wanted : self.processes]


class EvalLoader:
    """Every row in order, on every process. A member with fewer rows is padded; `sizes` tells where."""

    def __init__(self, data: PreparedData, subsets: Sequence[Subset], trainer: Trainer | None) -> None:
        self.data, self.subsets, self.device = data, subsets, _device_of(trainer)
        self.sizes = [len(subset) for subset in subsets]
        # Only validation rows are read more than once.
        cache = subsets[0] is data.folds[0].val and _fits_in_memory(data, self.device)
        for subset in set(subsets):
            subset.to(self.device, torch.float32, cache)
        rows = ROWS_AT_ONCE if len(subsets) < 3 else ROWS_AT_ONCE // 2  # a stack's activations must fit the cache too
        self.spans = torch.arange(max(self.sizes)).split(rows) if any(self.sizes) else ()

    def __len__(self) -> int:
        return len(self.spans)

    def __iter__(self) -> Iterator[Batch]:
        sizes = torch.tensor(self.sizes)[:, None]
        for span in self.spans:
            features, targets = _gather(self.subsets, (span % sizes).to(self.device))
            yield Batch(features.squeeze(0), targets.squeeze(0))
