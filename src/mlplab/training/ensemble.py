"""The members that one module trains, each with its preprocessing, its loss and its seed."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import torch
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor, nn

from mlplab.data.base import DataModule
from mlplab.data.bounds import with_bounds
from mlplab.data.folds import Batch, Fold, PreparedData
from mlplab.data.rows import column_meanings
from mlplab.data.seeding import derive_seed, seed_globally
from mlplab.errors import UserError
from mlplab.nn.loss_wrappers import build_loss, join_weights, split_weights
from mlplab.nn.model import Blueprint, Member, Part
from mlplab.nn.scaling import Scaler
from mlplab.nn.stack import Stack, State, stack
from mlplab.training.parts import outside_name

USE_DATAMODULE = "Pass the DataModule itself, as datamodule=data."


class Ensemble:
    """A member for each seed and fold. Those of one seed make a run.

    It is no nn.Module, so preprocessors and heads stay on the CPU in float64, out of reach of weight averaging.
    """

    def __init__(self, blueprint: Blueprint, loss: Part, seed: int | Sequence[int], folds: int) -> None:
        if folds < 1:
            raise UserError(f"folds={folds} is not allowed. Use a whole number from 1.")
        self.blueprint, self.folds = blueprint, folds
        self.seeds = member_seeds(seed, folds)
        self.runs = [range(first, first + folds) for first in range(0, len(self.seeds), folds)]
        self.members: list[Member] = []
        self.losses: list[nn.Module] = []
        self.fitted = False  # whether the preprocessing has seen training rows
        with isolate_rng(include_cuda=False):
            for own_seed in self.seeds:
                seed_globally(own_seed)
                self._add_member(loss)

    @property
    def parameters_per_member(self) -> int:
        return sum(parameter.numel() for parameter in self.members[0].network.parameters())

    def _add_member(self, loss: Part) -> None:
        member = self.blueprint.build()
        self.members.append(member)
        self.losses.append(build_loss(loss, member.head, self.blueprint.schema.is_weighted))
        if any(map(nn.parameter.is_lazy, member.network.parameters())):
            member.network.eval()(torch.zeros(2, member.preprocessor.width))  # gives lazy layers their sizes
            member.network.train()

    def stacks(self) -> tuple[nn.Module, nn.Module]:
        """Stack the networks, and the losses. A user's own code is not trusted to run under vmap."""
        networks = [member.network for member in self.members]
        sequential = bool(outside_name(networks[0], self.losses[0]))
        return stack(networks, sequential), stack(self.losses, sequential)

    def follow(self, network: nn.Module, loss: nn.Module) -> None:
        """Give the members what the module has now: a user may have loaded, frozen or replaced its parts."""
        if len(self.members) == 1:
            self.members[0].network, self.losses[0] = network, loss
        for part in (network, loss):
            if isinstance(part, Stack):
                part.update_originals()

    def prepare(self, datamodules: Sequence[DataModule]) -> PreparedData:
        """Split each run's DataModule into folds. Preprocessing is fitted on them, unless it has been already."""
        if any(column_meanings(data.rows.schema) != column_meanings(self.blueprint.schema) for data in datamodules):
            raise UserError(
                "This DataModule has other columns or classes than the module. Build the module from its schema; "
                "to score a trained model on other rows, save it and use mlplab.load(PATH).evaluate(ROWS)."
            )
        if any(data.rows.schema.is_weighted != self.blueprint.schema.is_weighted for data in datamodules):
            raise UserError("Only one of this DataModule and the module weighs its rows. Build it from this schema.")
        if not self.fitted:
            fitted = {data: data.fit_folds(self.folds, self.blueprint.head) for data in dict.fromkeys(datamodules)}
            folds = [fold for data in datamodules for fold in fitted[data]]
            return self._adopt(PreparedData(datamodules[0].preprocessor(), folds, self.seeds))
        splits = [(data, split) for data in datamodules for split in data.splits(self.folds)]
        folds = [
            Fold(data.rows, split, data.test_rows, member.preprocessor, member.head)
            for (data, split), member in zip(splits, self.members, strict=True)
        ]
        for loss, fold in zip(self.losses, folds, strict=True):
            learned = copy.deepcopy(loss.state_dict())
            fold.prepare_loss(loss)  # what it keeps in plain attributes is in no checkpoint
            loss.load_state_dict(learned)
        return PreparedData(self.blueprint.preprocessor, folds, self.seeds)

    def _adopt(self, data: PreparedData) -> PreparedData:
        """Take over the folds' preprocessing, and show each loss and network its training rows."""
        if data.folds[0].preprocessor.width != self.members[0].preprocessor.width:
            raise UserError("This DataModule has a preprocessor of its own. Add preprocessor=data.preprocessor().")
        with isolate_rng(include_cuda=False):
            for member, loss, seed, fold in zip(self.members, self.losses, self.seeds, data.folds, strict=True):
                member.preprocessor, member.head = fold.preprocessor, fold.head
                seed_globally(derive_seed("prepare", seed))
                fold.prepare_loss(loss)
                if callable(prepare := getattr(member.network, "prepare", None)):
                    features, targets = fold.train.sample(seed)
                    encoded, _ = split_weights(targets, fold.head, self.blueprint.schema.is_weighted)
                    prepare(features, fold.head.as_outputs(encoded))
        schema = with_bounds(self.blueprint.schema, data.folds[0])
        self.blueprint, self.fitted = replace(self.blueprint, schema=schema, preprocessor=data.preprocessor), True
        return data

    def owns(self, data: PreparedData | None) -> bool:
        return data is not None and data.folds[0].preprocessor is self.members[0].preprocessor

    def accept(self, data: PreparedData | None, fitting: bool) -> None:
        """Check a loader that the Trainer was given directly: one of a DataModule, or with `None` one of raw rows."""
        if self.owns(data) or (data is None and self.fitted):
            return
        if len(self.members) > 1:
            raise UserError(f"Several members need their own splits. {USE_DATAMODULE}")
        member = self.members[0]
        if data is None:
            if not (fitting and isinstance(member.preprocessor, Scaler)):  # which, unfitted, leaves rows as they are
                raise UserError(f"The preprocessing has not been fitted. {USE_DATAMODULE}")
            self.fitted = True
        elif not self.fitted and type(data.folds[0].head) is type(member.head):
            self._adopt(data)
        elif not (self.fitted and _same_state(preprocessing_state(data.folds[0]), preprocessing_state(member))):
            raise UserError(f"This loader's rows were preprocessed otherwise than the module's. {USE_DATAMODULE}")

    def preprocess(self, raw: Tensor, targets: Tensor | None = None, weights: Tensor | None = None) -> Batch:
        """Turn raw rows, their class codes or values, and any weights into a batch."""
        if self.blueprint.schema.is_forecast:
            raise UserError(f"A forecaster cuts its own windows. {USE_DATAMODULE}")
        columns = len(self.blueprint.schema.targets)
        targets = torch.zeros(len(raw), columns) if targets is None else targets.reshape(len(raw), columns)
        if weights is not None and not self.blueprint.schema.is_weighted:
            raise UserError("This batch has weights, and the module's schema names none. Give it one from Rows.of.")
        if self.blueprint.schema.is_weighted:
            weights = torch.ones(len(raw)) if weights is None else weights.cpu().flatten().double()
        raw, targets = raw.cpu().flatten(1), targets.cpu().double()
        own = [(m.preprocessor(raw), join_weights(m.head.encode(targets), weights)) for m in self.members]
        return Batch(*(torch.stack(parts).squeeze(0) for parts in zip(*own, strict=True)))

    def extract(self, number: int, state: State) -> tuple[Member, nn.Module]:
        """Copy one member and its loss to the CPU for evaluation, with these weights."""
        member, loss = copy.deepcopy((self.members[number], self.losses[number]))
        nn.ModuleDict({"network": member.network, "loss": loss}).cpu().load_state_dict(state)
        return member.eval(), loss.eval()


def member_seeds(seed: int | Sequence[int], folds: int) -> list[int]:
    seeds = [seed] if isinstance(seed, int) else seed
    return [derive_seed("fold", own, fold) if fold else own for own in seeds for fold in range(folds)]


def preprocessing(member: Member | Fold) -> nn.Module:
    return nn.ModuleDict({"preprocessor": member.preprocessor, "head": member.head})


def preprocessing_state(member: Member | Fold) -> State:
    return preprocessing(member).state_dict()


def _same_state(one: State, other: State) -> bool:
    """Compare two states of the preprocessing. Calibration changes no feature, and so does not count."""
    names = one.keys() - {"head.temperature", "head.threshold"}
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in names)
