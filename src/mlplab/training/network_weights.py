"""The choice of an ensemble's weights on out-of-fold predictions."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from mlplab.data.folds import Batch, Subset
from mlplab.nn.model import Member, Part, in_chunks
from mlplab.nn.network_ensemble import MLPEnsemble, TableEnsemble, weighted
from mlplab.nn.table_mlp import TableMLP
from mlplab.training.evaluation import BestModel

MAX_VALUES = 2**16  # outputs of one network, on which weights are fitted
EVENNESS = 25.0  # in rows: the cost of giving one network all the weight, which few rows cannot justify
MIN_WEIGHT = 0.01


@dataclass(frozen=True)
class Candidate:
    """One network as it was trained on each fold, with its outputs on that fold's validation rows."""

    name: str
    settings: dict[str, Any]
    networks: Sequence[nn.Module]
    outputs: Sequence[Tensor]


def candidates_of(best: BestModel, prefix: str = "") -> list[Candidate]:
    """List the networks of a model."""
    networks = [member.network for member in best.members]
    if not isinstance(networks[0], MLPEnsemble):
        return [Candidate(prefix or "first", dict(best.blueprint.network.settings), networks, best.val_outputs)]
    outputs = [_each_output(member, fold.val) for member, fold in zip(best.members, best.folds, strict=True)]
    ensembles = cast(list[MLPEnsemble], networks)
    return [
        Candidate(
            f"{prefix} {name}".strip(),
            settings,
            [each.networks[at] for each in ensembles],
            [own[:, at] for own in outputs],
        )
        for at, (name, settings) in enumerate(ensembles[0].settings.items())
    ]


def _each_output(member: Member, rows: Subset) -> Tensor:  # (rows, networks, outputs)
    def outputs(indices: Tensor) -> Tensor:
        return member.network(member.preprocessor(rows.rows.inputs.index_select(0, indices)), each=True).transpose(0, 1)

    return in_chunks(outputs, rows.indices if len(rows) else torch.zeros(1, dtype=torch.long))[: len(rows)]


@torch.no_grad()
def weigh(best: BestModel, candidates: Sequence[Candidate]) -> tuple[BestModel, list[dict[str, Any]]]:
    """Join the candidates into one model with the preprocessing of `best`, and describe each of them.

    A fold's weights are fitted on the other folds' rows, so that its own score does not flatter them. A lone
    validation set is cut in two for that, and the model takes the mean of the two sets of weights.
    """
    targets = [fold.val.encoded_targets() for fold in best.folds]
    parts = [Batch(torch.stack([each.outputs[at] for each in candidates], 1), own) for at, own in enumerate(targets)]
    if is_lone := len(parts) == 1:
        parts = [Batch(*halves) for halves in zip(*(part.tensor_split(2) for part in parts[0]), strict=True)]
    loss = best.losses[0]
    weights = torch.stack([_fit_weights(loss, [*parts[:at], *parts[at + 1 :]]) for at in range(len(parts))])
    is_used = weights.mean(0) >= min(MIN_WEIGHT, 0.5 / len(candidates))
    plain = torch.tensor([not each.settings.get("encodings") for each in candidates])
    if plain.any() and not (is_used & plain).any():  # one must answer for rows with novel encodings
        is_used[((weights.mean(0) + 1) * plain).argmax()] = True
    weights = (weights + 1e-9) * is_used
    weights /= weights.sum(1, keepdim=True)
    outputs = [weighted(part.features.transpose(0, 1), own) for part, own in zip(parts, weights, strict=True)]
    if is_lone:
        weights, outputs = weights.mean(0, keepdim=True), [torch.cat(outputs)]

    joined = _joined(best, [each for each, used in zip(candidates, is_used, strict=True) if used], weights[:, is_used])
    joined.val_outputs = outputs
    truth = torch.cat(targets)
    described = [
        {"name": each.name, "weight": weight, "settings": each.settings}
        | ({"loss": float(loss(torch.cat(list(each.outputs)), truth))} if len(truth) else {})
        for each, weight in zip(candidates, weights.mean(0).tolist(), strict=True)
    ]
    return joined, described


def _fit_weights(loss: nn.Module, parts: Sequence[Batch]) -> Tensor:
    """Minimise the loss of the weighted outputs, over weights that are positive and add up to one."""
    from scipy.optimize import minimize

    outputs, targets = (torch.cat(list(own)) for own in zip(*parts, strict=True))
    rows, count, width = outputs.shape
    even = np.full(count, 1 / count)
    if not rows or count == 1:
        return torch.from_numpy(even).float()
    sample = torch.randperm(rows, generator=torch.Generator().manual_seed(0))[: max(MAX_VALUES // width, 2000)]
    outputs, targets = outputs[sample].transpose(0, 1).contiguous(), targets[sample]
    start = abs(float(loss(outputs.mean(0), targets))) + 1e-12

    @torch.enable_grad()
    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(values, requires_grad=True)
        relative = loss(weighted(outputs, weights.float()), targets).double() / start
        value = 100 * (relative + EVENNESS / len(sample) * weights.square().sum())
        return value.item(), torch.autograd.grad(value, weights)[0].numpy()

    total = {"type": "eq", "fun": lambda values: values.sum() - 1, "jac": np.ones_like}
    found = minimize(objective, even, jac=True, method="SLSQP", bounds=[(0, 1)] * count, constraints=total, tol=1e-4).x
    return torch.from_numpy(found.clip(0) if np.isfinite(found).all() else even).float()


def _joined(best: BestModel, candidates: Sequence[Candidate], weights: Tensor) -> BestModel:
    kind = TableEnsemble if isinstance(candidates[0].networks[0], TableMLP) else MLPEnsemble
    blueprint = replace(
        best.blueprint, network=Part(kind, {"networks": {each.name: each.settings for each in candidates}})
    )
    with torch.random.fork_rng(devices=[]):
        empty = cast(MLPEnsemble, blueprint.build().network)
    members = []
    for at, member in enumerate(best.members):
        network = copy.deepcopy(empty)
        network.networks, network.weights = nn.ModuleList(each.networks[at] for each in candidates), weights[at].clone()
        members.append(Member(member.preprocessor, network, member.head).eval())
    return replace(best, blueprint=blueprint, members=members)
