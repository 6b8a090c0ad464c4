"""After the last epoch: the model with the best weights, and its scores."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn

from mlplab.data.base import DataModule
from mlplab.data.folds import Fold, Subset
from mlplab.nn import metrics
from mlplab.nn.heads import ClassHead, Outcome
from mlplab.nn.loss_wrappers import join_weights
from mlplab.nn.metrics import Metrics, score, scores_by_target
from mlplab.nn.model import Blueprint, Member, Model, average
from mlplab.nn.stack import State
from mlplab.runs.result import MIN_SCORED_ROWS, RunResult, Scores, defined
from mlplab.training.module import MLPModule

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
        return [fold.val.outputs(member) for member, fold in zip(self.members, self.folds, strict=True)]

    @cached_property
    def test_outputs(self) -> list[Tensor]:
        return [self.folds[0].test.outputs(member) for member in self.members]

    @property
    def test_values(self) -> Tensor:
        return average([member.head(own) for member, own in zip(self.members, self.test_outputs, strict=True)])

    @torch.no_grad()
    def score(self, outputs: dict[int, Tensor], rows: Subset) -> tuple[Scores, Outcome]:
        """Compute these members' mean loss, and the metrics of their mean prediction."""
        heads, targets, weights = {at: self.members[at].head for at in outputs}, rows.raw_targets(), rows.weights()
        encoded = {at: join_weights(head.encode(targets), weights) for at, head in heads.items()}
        loss = statistics.fmean(float(self.losses[at](own, encoded[at])) for at, own in outputs.items())
        outcome = self.model.head.outcome(average([heads[at](own) for at, own in outputs.items()]), targets, weights)
        return defined({"loss": loss, **score(self.metrics, outcome)}), outcome

    @torch.no_grad()
    def out_of_fold(self) -> Outcome:
        values = [member.head(outputs) for member, outputs in zip(self.members, self.val_outputs, strict=True)]
        rows, held_out = self.folds[0].val.rows, torch.cat([fold.val.indices for fold in self.folds])
        return self.model.head.outcome(torch.cat(values), rows.targets[held_out], rows.weights_of(held_out))


def evaluate(best: BestModel, data: DataModule, result: RunResult) -> None:
    """Write the final model's scores into its result. This is the one use of the test rows."""
    result.val, result.val_spread = validate(best)
    result.test, result.references = test(best, data)
    result.by_target = _by_target(best)
    result.scored_rows, result.missed_classes = scored_rows(best), missed_classes(best)
    result.parameters = sum(parameter.numel() for parameter in best.members[0].network.parameters())


def _by_target(best: BestModel) -> dict[str, dict[str, Scores]]:
    schema, rows, found = best.blueprint.schema, best.folds[0].test, dict[str, dict[str, Scores]]()
    if len(schema.targets) == 1:
        return found
    tested = best.model.head.outcome(best.test_values, rows.raw_targets(), rows.weights())
    for split, outcome in (("val", best.out_of_fold()), ("test", tested)):
        for name, scores in scores_by_target(best.metrics, outcome, schema).items() if len(outcome.targets) else ():
            found.setdefault(name, {})[split] = defined(scores)
    return found


def validate(best: BestModel) -> tuple[Scores, Scores]:
    """Score each member on its validation rows, and return the mean and the standard deviation.

    Folds of a handful of rows are scored together, with no deviation.
    """
    sizes = {at: len(outputs) for at, outputs in enumerate(best.val_outputs) if len(outputs)}
    by_fold = [best.score({at: best.val_outputs[at]}, best.folds[at].val)[0] for at in sizes]
    if len(sizes) > 1 and min(sizes.values()) < MIN_SCORED_ROWS:
        loss = statistics.fmean([scores.get("loss", math.nan) for scores in by_fold], list(sizes.values()))
        return defined({"loss": loss, **score(best.metrics, best.out_of_fold())}), {}
    columns = {name: [scores[name] for scores in by_fold if name in scores] for own in by_fold for name in own}
    means = {name: statistics.fmean(values) for name, values in columns.items()}
    return means, {name: statistics.stdev(values) for name, values in columns.items() if len(values) > 1}


def scored_rows(best: BestModel) -> dict[str, int]:
    return {"val": sum(len(fold.val) for fold in best.folds), "test": len(best.folds[0].test)}


def missed_classes(best: BestModel) -> dict[str, dict[str, int]]:
    """Count the validation rows, and those that were found, of each rare class that is hardly ever found."""
    schema, missed = best.model.blueprint.schema, {}
    if not (isinstance(best.model.head, ClassHead) and scored_rows(best)["val"]):
        return {}
    outcome = best.out_of_fold()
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
    scores, outcome = best.score(dict(enumerate(best.test_outputs)), rows)
    references = dict(data.references(outcome))
    if isinstance(best.model.head, ClassHead):
        constant = _class_shares(best, outcome)
        if metrics.log_loss(constant) < metrics.log_loss(outcome):
            references[CONSTANT] = constant
    enough = {name: other for name, other in references.items() if len(other.targets) >= MIN_SCORED_ROWS}
    return scores, {name: defined(score(best.metrics, other)) for name, other in enough.items()}


def _class_shares(best: BestModel, test: Outcome) -> Outcome:
    """Predict for every test row the classes' shares in the training rows."""
    truth, weights = best.folds[0].train.raw_targets().double(), best.folds[0].train.weights()
    weights = torch.ones_like(truth[:, 0]) if weights is None else weights
    totals = truth[:, 0].long().bincount(weights, test.values.shape[1]) if truth.shape[1] == 1 else weights @ truth
    return best.model.head.outcome((totals / weights.sum()).repeat(len(test.values), 1), test.targets, test.weights)
