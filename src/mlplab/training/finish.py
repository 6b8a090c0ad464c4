"""After the last epoch: restore the best weights, make the last choices, save, and only then score the test rows."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlplab.inference.calibration import fit_temperature
from mlplab.inference.threshold import Aim, choose
from mlplab.nn.heads import BinaryHead, ClassHead, Outcome
from mlplab.nn.model import average, in_chunks
from mlplab.runs.folder import RunFolder
from mlplab.runs.record import Record, Scores, defined
from mlplab.runs.saved_model import save_model
from mlplab.training.best_epoch import Standing
from mlplab.training.experiment import Experiment, Fold
from mlplab.training.scoring import score


@torch.no_grad()
def finish(experiment: Experiment, standings: Sequence[Standing], folder: RunFolder, record: Record) -> Record:
    folds, targets = experiment.folds, experiment.data.rows.targets
    for fold, standing in zip(folds, standings, strict=True):
        fold.member.cpu()
        fold.member.network.load_state_dict(standing.weights)
        fold.member.eval()
        fold.loss.cpu().eval().load_state_dict(standing.loss_weights)

    validated = [fold for fold in folds if len(fold.split.val)]
    held_out = [_outputs(experiment, fold, fold.split.val) for fold in validated]
    outputs = torch.cat([torch.empty(0, folds[0].member.head.outputs), *held_out])
    truth = targets[np.concatenate([fold.split.val for fold in folds])]
    temperature = _calibrate(experiment, outputs, truth)
    threshold = _set_threshold(experiment, outputs, truth)
    save_model(folder.model, experiment.model(), experiment.metrics)

    by_fold = [
        _judge(experiment, [fold], [outputs], targets[fold.split.val])[0]
        for fold, outputs in zip(validated, held_out, strict=True)
    ]
    columns = {name: [scores[name] for scores in by_fold if name in scores] for own in by_fold for name in own}
    record = replace(
        record,
        status="finished",
        temperature=temperature,
        threshold=threshold,
        val={name: statistics.fmean(values) for name, values in columns.items()},
        val_spread={name: statistics.stdev(values) for name, values in columns.items() if len(values) > 1},
    )

    if len(rows := experiment.data.test_rows):
        record.test, outcome = _judge(
            experiment, folds, [_outputs(experiment, fold, rows) for fold in folds], targets[rows]
        )
        references = experiment.data.references(outcome)
        record.references = {name: defined(score(experiment.metrics, other)) for name, other in references.items()}
    return record


def _calibrate(experiment: Experiment, outputs: Tensor, truth: Tensor) -> float | None:
    """Each row's outputs come from the member that did not train on it. One temperature serves all members."""
    heads = [fold.member.head for fold in experiment.folds if isinstance(fold.member.head, ClassHead)]
    if not (heads and experiment.config["calibrate"] and len(outputs)):
        return None
    temperature = fit_temperature(outputs, heads[0].encode(truth))
    for head in heads:
        head.temperature.fill_(temperature)
    return None if temperature == 1 else temperature


def _set_threshold(experiment: Experiment, outputs: Tensor, truth: Tensor) -> dict[str, Any]:
    heads = [fold.member.head for fold in experiment.folds if isinstance(fold.member.head, BinaryHead)]
    if not heads:
        return {}
    aim, label = Aim.of(experiment.config["threshold"]), experiment.blueprint.schema.classes[1]
    choice = choose(aim, heads[0](outputs)[:, 1].numpy(), (truth[:, 0] == 1).numpy(), label)
    for head in heads:
        head.threshold.fill_(choice.value)
    return choice.to_json()


def _outputs(experiment: Experiment, fold: Fold, rows: np.ndarray) -> Tensor:
    inputs = experiment.data.rows.inputs
    return in_chunks(lambda chunk: fold.member.outputs(inputs.index_select(0, chunk)), torch.from_numpy(rows))


def _judge(
    experiment: Experiment, folds: Sequence[Fold], outputs: Sequence[Tensor], targets: Tensor
) -> tuple[Scores, Outcome]:
    """The members' mean loss, and the metrics of their mean prediction."""
    pairs = list(zip(folds, outputs, strict=True))
    loss = statistics.fmean(float(fold.loss(own, fold.member.head.encode(targets))) for fold, own in pairs)
    outcome = folds[0].member.head.outcome(average([fold.member.head(own) for fold, own in pairs]), targets)
    return defined({"loss": loss, **score(experiment.metrics, outcome)}), outcome
