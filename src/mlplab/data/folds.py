"""A split's rows with the preprocessing that was fitted on its training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from mlplab.data.rows import Rows
from mlplab.data.splits import Split
from mlplab.nn.heads import Head
from mlplab.nn.loss_wrappers import join_weights, prepare_loss
from mlplab.nn.model import Member, Part, in_chunks
from mlplab.nn.scaling import Preprocessor
from mlplab.nn.table_features import TableFeatures

INNER_FOLDS = 20

Augment = Callable[[Tensor, torch.Generator, float], Tensor]  # features, their randomness, and the progress


class Batch(NamedTuple):
    """Rows as the network and the loss take them."""

    features: Tensor
    targets: Tensor  # of weighted rows, with the weight as a last column


class Subset:
    """Some of a dataset's rows, preprocessed on demand or kept on a device."""

    targets: Tensor  # encoded, once the subset is on a device

    def __init__(self, rows: Rows, indices: np.ndarray, preprocessor: Preprocessor, head: Head) -> None:
        self.rows, self.indices = rows, torch.from_numpy(indices)
        self.preprocessor, self.head = preprocessor, head
        self._cache: Tensor | None = None

    def __len__(self) -> int:
        return len(self.indices)

    def _raw(self, positions: Tensor) -> Tensor:
        return self.rows.inputs.index_select(0, self.indices[positions])

    def preprocess(self, positions: Tensor) -> Tensor:
        return self.preprocessor(self._raw(positions))

    def raw_targets(self) -> Tensor:
        return self.rows.targets[self.indices]

    def weights(self) -> Tensor | None:
        return self.rows.weights_of(self.indices)

    def encoded_targets(self) -> Tensor:
        return join_weights(self.head.encode(self.raw_targets()), self.weights())

    def to(self, device: torch.device, dtype: torch.dtype, cache: bool) -> None:
        """Move to a device. Without `cache`, features are preprocessed again for each batch, which saves memory."""
        self.targets = self.encoded_targets().to(device)
        if cache and self._cache is None:
            self._cache = in_chunks(lambda own: self.preprocess(own).to(device, dtype), torch.arange(len(self)))

    def batch(self, positions: Tensor) -> Batch:
        """Cut these rows on the device."""
        if self._cache is not None:
            features = self._cache.index_select(0, positions)
        else:
            features = self.features(positions.cpu()).to(self.targets.device)
        return Batch(features, self.targets.index_select(0, positions))

    def outputs(self, member: Member) -> Tensor:
        """Run a member on these rows as on new ones."""
        if not len(self):
            return torch.empty(0, member.head.outputs)
        return in_chunks(lambda positions: member.outputs(self._raw(positions)), torch.arange(len(self)))

    def features(self, positions: Tensor) -> Tensor:
        return in_chunks(self.preprocess, positions)

    def sample(self, seed: int, size: int = 2**15) -> Batch:
        """Draw up to `size` rows, on the CPU."""
        positions = torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))[:size]
        return Batch(self.features(positions), self.encoded_targets()[positions])


class TrainingSubset(Subset):
    """Training rows. Features that were fitted on the targets are theirs out of fold."""

    _out_of_fold: Tensor | None = None
    is_new: Tensor | None = None  # under an earlier run's preprocessing, the rows that it was surely not fitted on

    def fit(self) -> None:
        raw = self.rows.inputs.index_select(0, self.indices)
        self.preprocessor.fit(raw)
        self.head.fit(self.raw_targets())
        if self._uses_targets:
            self._cross_fit(raw, is_fitted=False)

    @property
    def _uses_targets(self) -> bool:
        return isinstance(self.preprocessor, TableFeatures) and self.preprocessor.uses_targets

    def _cross_fit(self, raw: Tensor, is_fitted: bool) -> Tensor:
        inner_folds = self.rows.inner_folds(self.indices.numpy(), INNER_FOLDS)
        features = cast(TableFeatures, self.preprocessor).cross_fit(raw, self.raw_targets(), inner_folds, is_fitted)
        if self.is_new is not None:
            stored = in_chunks(cast(TableFeatures, self.preprocessor).encodings, raw)
            features = torch.where(self.is_new[:, None], stored, features)
        self._out_of_fold = features
        return features

    def preprocess(self, positions: Tensor) -> Tensor:
        if not self._uses_targets:
            return super().preprocess(positions)
        if (out_of_fold := self._out_of_fold) is None:
            out_of_fold = self._cross_fit(self.rows.inputs.index_select(0, self.indices), is_fitted=True)
        return self.preprocessor(self._raw(positions), out_of_fold.index_select(0, positions))


class Fold:
    """The rows that one member trains, validates and tests on."""

    def __init__(self, rows: Rows, split: Split, test: np.ndarray, preprocessor: Preprocessor, head: Head) -> None:
        self.preprocessor, self.head = preprocessor, head
        self.train = TrainingSubset(rows, split.train, preprocessor, head)
        self.val, self.test = (Subset(rows, own, preprocessor, head) for own in (split.val, test))

    @classmethod
    def fit(cls, rows: Rows, split: Split, test: np.ndarray, preprocessor: Part, head: Part) -> Self:
        """Build a preprocessor and a head, and fit them on the training rows."""
        fold = cls(rows, split, test, preprocessor.build(schema=rows.schema), head.build(schema=rows.schema))
        fold.train.fit()
        return fold

    def prepare_loss(self, loss: nn.Module) -> nn.Module:
        prepare_loss(loss, self.head, self.head.encode(self.train.raw_targets()))
        return loss


@dataclass
class PreparedData:
    """What a DataModule's loaders serve. With several folds, batches have a leading member axis."""

    preprocessor: Part
    folds: Sequence[Fold]  # one for each member
    seeds: Sequence[int]  # of each member's batch order and augmentation
    augment: Augment | None = None
    dtype: torch.dtype = torch.float32  # of the training features
    in_blocks: bool = False  # training batches come several at a time, along a leading step axis
