"""A config turned into objects, ready to train. Whatever can be refused is refused here, before any file is written."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import nn

from mlplab.data.base import DataModule
from mlplab.data.batches import Augment, Examples
from mlplab.data.seeding import derive_seed, seed_globally
from mlplab.data.splits import Split
from mlplab.errors import UserError
from mlplab.nn.model import Blueprint, Member, Model
from mlplab.runs.folder import Config
from mlplab.runs.own_code import locate
from mlplab.runs.saved_model import check_saveable
from mlplab.training.parts import blamed_on, build, is_outside, outside_name, part_of
from mlplab.training.scoring import Metrics
from mlplab.training.trials import METRIC_TRIAL_ROWS, TRIAL_ROWS, try_metrics, try_out


@dataclass
class Fold:
    """One member with what it is trained on."""

    member: Member
    loss: nn.Module
    split: Split
    train: Examples
    val: Examples
    seed: int


@dataclass
class Experiment:
    config: Config
    data: DataModule
    blueprint: Blueprint
    folds: list[Fold]
    metrics: Metrics
    augment: Augment | None

    @classmethod
    def prepare(cls, config: Config, data: DataModule | None = None, like: "Experiment | None" = None) -> Self:
        """An experiment `like` this one, on the same splits, lends its prepared rows."""
        data = data or build_data(config)
        schema = data.rows.schema
        blueprint = Blueprint(
            schema, data.preprocessor(), part_of(config["model"], "model"), part_of(config["head"], "head")
        )
        check_saveable(blueprint)
        metrics = {name: locate(path, f"metrics.scores.{name}") for name, path in config["metrics"]["scores"].items()}
        splits = [fold.split for fold in like.folds] if like else data.splits(config["folds"])
        folds = [
            _prepare_fold(config, data, blueprint, split, number, like.folds[number] if like else None)
            for number, split in enumerate(splits)
        ]
        for fold in folds if outside_name(folds[0].member.network) else folds[:1]:
            try_out(blueprint, fold.member, fold.loss, fold.train.sample(0, TRIAL_ROWS))
        if own_metrics := {name: metric for name, metric in metrics.items() if is_outside(metric)}:
            scored = folds[0].val if len(folds[0].val) else folds[0].train
            try_metrics(folds[0].member, own_metrics, scored.sample(0, METRIC_TRIAL_ROWS))
        _check_batch_norm(folds[0].member.network, min(data.batch_size, len(folds[0].train)))
        augment = build(config["augment"], "augment", schema=schema) if config["augment"].get("_target_") else None
        return cls(config, data, blueprint, folds, metrics, augment)

    def model(self) -> Model:
        return Model(self.blueprint, [fold.member for fold in self.folds])

    @property
    def parameters(self) -> int:
        """Of one member."""
        return sum(parameter.numel() for parameter in self.folds[0].member.network.parameters())

    @property
    def work(self) -> int:
        """Roughly the multiply-adds of one member's forward pass on a batch."""
        return self.parameters * min(self.data.batch_size, len(self.folds[0].train))


def build_data(config: Config) -> DataModule:
    data = build(config["dataset"], "dataset")
    if not isinstance(data, DataModule):
        raise UserError(f"The dataset {type(data).__name__} must be a subclass of mlplab.data.base.DataModule.")
    return data


def _prepare_fold(
    config: Config, data: DataModule, blueprint: Blueprint, split: Split, number: int, like: Fold | None
) -> Fold:
    seed = config["seed"] if number == 0 else derive_seed("fold", config["seed"], number)
    seed_globally(seed)
    with blamed_on("model"):
        member = blueprint.build()
    inputs, targets = data.rows.inputs, data.rows.targets
    if like:
        member.preprocessor.load_state_dict(like.member.preprocessor.state_dict())
        member.head.load_state_dict(like.member.head.state_dict())
        train, val = like.train, like.val
    else:
        member.preprocessor.fit(inputs.index_select(0, torch.from_numpy(split.train)))
        member.head.fit(targets[split.train])
        train, val = (Examples(inputs, targets, rows, member) for rows in (split.train, split.val))

    loss = build(config["loss"], "loss", outputs=member.head.outputs)
    if callable(prepare := getattr(loss, "prepare", None)):
        prepare(train.targets)
    if callable(prepare := getattr(member.network, "prepare", None)):
        prepare(*train.sample(seed))
    return Fold(member, loss, split, train, val, seed)


def _check_batch_norm(network: nn.Module, batch_size: int) -> None:
    if batch_size == 1 and any(isinstance(module, nn.BatchNorm1d) for module in network.modules()):
        raise UserError("BatchNorm needs two rows in a batch. Raise dataset.batch_size, or use model.norm=layer.")
