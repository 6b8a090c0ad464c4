"""`init_from=RUN`: a new run's members start from an earlier model's, with its preprocessing."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from mlplab.config.checks import parse_config
from mlplab.config.schema import Config
from mlplab.data.base import DataModule
from mlplab.data.folds import Fold
from mlplab.data.rows import column_meanings
from mlplab.errors import UserError
from mlplab.nn.heads import Head, RegressionHead
from mlplab.nn.model import Model
from mlplab.nn.network_ensemble import MLPEnsemble
from mlplab.nn.stack import Stack, unwrap
from mlplab.nn.trend import Trend
from mlplab.runs.own_code import locate
from mlplab.runs.saved_model import load_model
from mlplab.tables.earlier import AFRESH
from mlplab.tables.names import listed
from mlplab.training.module import MLPModule
from mlplab.training.overlap import find_overlap
from mlplab.training.parts import section_of

RATE_SHARE = 0.25  # of the recipe's rate, which would undo much of what was learned


def load_earlier(config: Config, data: DataModule) -> Model:
    own = [locate(part.import_path, "_target_") for part in (config.model, config.head)]
    return load_model(Path(config.init_from or ""), [*own, data.preprocessor().make]).model


def with_earlier_network(config: Config, data: DataModule, typed: Collection[str]) -> Config:
    """Put the earlier network's settings into the config, but for those that the user has typed."""
    settings = config.to_dict()
    section = copy.deepcopy(section_of(load_earlier(config, data).blueprint.network))
    changed = {key: value for key, value in config.model.arguments.items() if f"model.{key}" in typed}
    for own in section["networks"].values() if "networks" in section else [section]:
        if own is not None:
            own |= changed
    shared = {key: value for key, value in config.model.arguments.items() if key != "networks"}
    if "networks" in section and all(own and shared.keys() <= own.keys() for own in section["networks"].values()):
        differences = {
            name: {k: v for k, v in own.items() if shared.get(k) != v} for name, own in section["networks"].items()
        }
        section |= shared | {"networks": differences}  # the usual form, so that the two runs compare
    if "optimizer.lr" not in typed:
        settings["optimizer"]["lr"] *= RATE_SHARE
    return parse_config(settings | {"model": section})


def start_from(earlier: Model, module: MLPModule, datamodules: Sequence[DataModule], config: Config) -> None:
    """Prepare the module with the earlier preprocessing, give it the earlier weights, and freeze its first layers."""
    blueprint, head = module.ensemble.blueprint, module.ensemble.members[0].head
    before, now = (column_meanings(each.schema) for each in (earlier.blueprint, blueprint))
    inputs = len(earlier.blueprint.schema.inputs)
    if before[:inputs] != now[: len(blueprint.schema.inputs)]:
        names = listed((name for name, *_ in before[:inputs]), 4)
        raise UserError(f"The model of init_from takes other inputs ({names}). Use rows like its own, {AFRESH}.")
    same_outputs = before == now and _meaning(earlier.head) == _meaning(head)

    for data in dict.fromkeys(datamodules):
        data.fitted_folds = _folds(earlier, module, data, config, same_outputs)
    try:
        module.prepare(*datamodules)
    finally:
        for data in datamodules:
            data.fitted_folds = None
    module.ensemble.blueprint = replace(module.ensemble.blueprint, preprocessor=earlier.blueprint.preprocessor)

    for at, member in enumerate(module.ensemble.members):
        source = earlier.members[at % config.folds % len(earlier.members)]
        _copy_weights(source.network, member.network, same_outputs)
        for network in _networks(member.network):
            _freeze(network, config.freeze)
    if module.stacked:
        module.network = Stack([member.network for member in module.ensemble.members], module.network.sequential)  # type: ignore[arg-type]


def _meaning(head: Head) -> object:
    return type(head), getattr(head, "log_outputs", None), getattr(head, "quantiles", None)


def _folds(earlier: Model, module: MLPModule, data: DataModule, config: Config, same_outputs: bool) -> list[Fold]:
    folds, overlap = [], find_overlap(config, data)
    seen, data.overlap = overlap.seen, overlap.warning
    for at, split in enumerate(data.splits(config.folds)):
        source, head = earlier.members[at % len(earlier.members)], module.ensemble.blueprint.build().head
        fold = Fold(data.rows, split, data.test_rows, copy.deepcopy(source.preprocessor), head)
        head.fit(fold.train.raw_targets())
        if same_outputs and isinstance(head, RegressionHead) and isinstance(source.head, RegressionHead):
            head.offset, head.spread = source.head.offset.clone(), source.head.spread.clone()
            head.floor = torch.minimum(head.floor, source.head.floor)
        fold.train.is_new = None if seen is None else torch.from_numpy(~seen[split.train])
        folds.append(fold)
    return folds


def _networks(network: nn.Module) -> list[nn.Module]:
    return list(network.networks) if isinstance(network := unwrap(network), MLPEnsemble) else [network]


def _layers(network: nn.Module) -> list[nn.Module]:
    return [module for module in network.modules() if isinstance(module, nn.Linear)]


def _copy_weights(source: nn.Module, network: nn.Module, same_outputs: bool) -> None:
    """Copy the weights. Where the outputs have another meaning, what leads straight to them starts anew."""
    last = [layer for own in _networks(network) for layer in _layers(own)[-1:]]
    fresh = [name for name, part in network.named_modules() if part in last or isinstance(part, Trend)]
    untrained = network.state_dict()
    try:
        state = dict(zip(untrained, source.state_dict().values(), strict=True))  # dropout renumbers the layers
        if not same_outputs:
            state |= {name: own for name, own in untrained.items() if name.rpartition(".")[0] in fresh}
        network.load_state_dict(state)
    except (ValueError, RuntimeError):
        raise UserError(
            f"The weights of init_from do not fit these model settings. Leave out those that change a size, {AFRESH}."
        ) from None


def _freeze(network: nn.Module, count: int) -> None:
    """Freeze the first linear layers, their norms, and the encodings in front of them."""
    layers, modules = _layers(network), list(network.modules())
    if not count:
        return
    if abs(count) >= len(layers):
        raise UserError(f"freeze={count} needs more linear layers than the network's {len(layers)}. Freeze fewer.")
    learning = modules[modules.index(layers[count]) : modules.index(layers[-1]) + 1]
    for module in modules:
        if module not in learning:
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)
            if isinstance(module, nn.BatchNorm1d):
                module.momentum = 0.0
