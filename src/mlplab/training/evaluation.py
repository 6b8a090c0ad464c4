"""After the last epoch: the model with the best weights, its calibration, and its scores."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from mlplab.config.schema import Config, ThresholdConfig
from mlplab.data.base import DataModule
from mlplab.data.folds import Fold, Subset
from mlplab.inference.calibration import fit_temperature
from mlplab.inference.threshold import Aim, choose
from mlplab.nn import metrics
from mlplab.nn.heads import BinaryHead, ClassHead, Outcome
from mlplab.nn.model import Blueprint, Member, Model, average, in_chunks
from mlplab.nn.stack import State
from mlplab.runs.result import MIN_SCORED_ROWS, RunResult, Scores, defined
from mlplab.training.module import MLPModule
from mlplab.training.scoring import Metrics, score

CONSTANT = "constant"  # the reference that always predicts the classes' shares
RARE_SHARE = 0.8  # of the rows that a class would have if all were equally common
MISSED_RECALL = 0.1
MIN_CLASS_ROWS = 5  # among more than two classes, a smaller one is missed by luck


@dataclass
class BestModel:
    """One run's members with their best weights, and their outputs on their own validation rows."""

    blueprint: Blueprint
    members: Sequence[Member]
    losses: Sequence[nn.Module]
    folds: Sequence[Fold]
    metrics: Metrics

    @classmethod
    def of(cls, module: MLPModule, weights: Mapping[int, State], folds: Sequence[Fold]) -> Self:
        """Take these members of the module, by their places in it."""
        members, losses = zip(*(module.ensemble.extract(at, own) for at, own in weights.items()), strict=True)
        return cls(module.ensemble.blueprint, members, losses, [folds[at] for at in weights], module.metrics)

    @cached_property
    def model(self) -> Model:
        return Model(self.blueprint, self.members)

    @cached_property
    def val_outputs(self) -> list[Tensor]:
        return [_outputs(member, fold.val) for member, fold in zip(self.members, self.folds, strict=True)]

    @torch.no_grad()
    def score(self, outputs: dict[int, Tensor], targets: Tensor) -> tuple[Scores, Outcome]:
        """Compute these members' mean loss, and the metrics of their mean prediction."""
        heads = {at: self.members[at].head for at in outputs}
        loss = statistics.fmean(float(self.losses[at](own, heads[at].encode(targets))) for at, own in outputs.items())
        outcome = self.model.head.outcome(average([heads[at](own) for at, own in outputs.items()]), targets)
        return defined({"loss": loss, **score(self.metrics, outcome)}), outcome


def _outputs(member: Member, subset: Subset) -> Tensor:
    if not len(subset):
        return torch.empty(0, member.head.outputs)
    return in_chunks(lambda indices: member.outputs(subset.rows.inputs.index_select(0, indices)), subset.indices)


def evaluate(best: BestModel, data: DataModule, result: RunResult) -> None:
    """Write the final model's scores into its result. This is the one use of the test rows."""
    result.val, result.val_spread = validate(best)
    result.test, result.references = test(best, data)
    result.scored_rows, result.missed_classes = scored_rows(best), missed_classes(best)
    result.parameters = sum(parameter.numel() for parameter in best.members[0].network.parameters())


def calibrate(best: BestModel, config: Config) -> tuple[float | None, dict[str, Any]]:
    """Set one temperature and one threshold for all members, from rows that each did not train on."""
    outputs, targets = torch.cat(best.val_outputs), torch.cat([fold.val.raw_targets() for fold in best.folds])
    heads, temperature, choice = [member.head for member in best.members], 1.0, {}
    if isinstance(heads[0], ClassHead) and config.calibrate and len(outputs):
        temperature = fit_temperature(outputs, heads[0].encode(targets))
        for head in heads:
            cast(ClassHead, head).temperature.fill_(temperature)
    if isinstance(heads[0], BinaryHead):
        setting = config.threshold.model_dump() if isinstance(config.threshold, ThresholdConfig) else config.threshold
        positive = best.model.blueprint.schema.classes[1]
        chosen = choose(Aim.of(setting), heads[0](outputs)[:, 1].numpy(), (targets[:, 0] == 1).numpy(), positive)
        for head in heads:
            cast(BinaryHead, head).threshold.fill_(chosen.value)
        choice = chosen.to_json()
    return None if temperature == 1 else temperature, choice


def validate(best: BestModel) -> tuple[Scores, Scores]:
    """Score each member on its validation rows, and return the mean and the standard deviation.

    Folds of a handful of rows are scored together, with no deviation.
    """
    sizes = {at: len(outputs) for at, outputs in enumerate(best.val_outputs) if len(outputs)}
    by_fold = [best.score({at: best.val_outputs[at]}, best.folds[at].val.raw_targets())[0] for at in sizes]
    if len(sizes) > 1 and min(sizes.values()) < MIN_SCORED_ROWS:
        loss = statistics.fmean([scores.get("loss", math.nan) for scores in by_fold], list(sizes.values()))
        return defined({"loss": loss, **score(best.metrics, _out_of_fold(best))}), {}
    columns = {name: [scores[name] for scores in by_fold if name in scores] for own in by_fold for name in own}
    means = {name: statistics.fmean(values) for name, values in columns.items()}
    return means, {name: statistics.stdev(values) for name, values in columns.items() if len(values) > 1}


@torch.no_grad()
def _out_of_fold(best: BestModel) -> Outcome:
    values = [member.head(outputs) for member, outputs in zip(best.members, best.val_outputs, strict=True)]
    return best.model.head.outcome(torch.cat(values), torch.cat([fold.val.raw_targets() for fold in best.folds]))


def scored_rows(best: BestModel) -> dict[str, int]:
    return {"val": sum(len(fold.val) for fold in best.folds), "test": len(best.folds[0].test)}


def missed_classes(best: BestModel) -> dict[str, dict[str, int]]:
    """Count the validation rows, and those that were found, of each rare class that is hardly ever found."""
    schema, missed = best.model.blueprint.schema, {}
    if not (isinstance(best.model.head, ClassHead) and scored_rows(best)["val"]):
        return {}
    outcome = _out_of_fold(best)
    for target, truth, decided in zip(schema.targets, outcome.targets.long().T, outcome.decisions.T, strict=True):
        classes = len(target.categories)
        rows, found = (codes.bincount(minlength=classes).tolist() for codes in (truth, truth[decided == truth]))
        least = 1 if classes == 2 and len(schema.targets) == 1 else MIN_CLASS_ROWS
        for label, own, hits in zip(target.categories, rows, found, strict=True):
            if least <= own < RARE_SHARE * len(truth) / classes and hits < MISSED_RECALL * own:
                missed[label if len(schema.targets) == 1 else f"{target.name}={label}"] = {"rows": own, "found": hits}
    return missed


def test(best: BestModel, data: DataModule) -> tuple[Scores, dict[str, Scores]]:
    """Score the whole model on the test rows, and beside it the dataset's references and a constant that beats it."""
    rows = best.folds[0].test
    if not len(rows):
        return {}, {}
    outputs = {at: _outputs(member, rows) for at, member in enumerate(best.members)}
    scores, outcome = best.score(outputs, rows.raw_targets())
    references = dict(data.references(outcome))
    if isinstance(best.model.head, ClassHead):
        constant = _class_shares(best, outcome)
        if metrics.log_loss(constant) < metrics.log_loss(outcome):
            references[CONSTANT] = constant
    enough = {name: other for name, other in references.items() if len(other.targets) >= MIN_SCORED_ROWS}
    return scores, {name: defined(score(best.metrics, other)) for name, other in enough.items()}


def _class_shares(best: BestModel, test: Outcome) -> Outcome:
    """Predict for every test row the classes' shares in the training rows."""
    truth = best.folds[0].train.raw_targets().double()
    if truth.shape[1] == 1:
        shares = truth[:, 0].long().bincount(minlength=test.values.shape[1]).double() / len(truth)
    else:
        shares = truth.mean(0)
    return best.model.head.outcome(shares.repeat(len(test.values), 1), test.targets)
