"""From the model with the best weights to its files: calibration, summaries, scores and held-out predictions."""

from typing import Any, cast

import torch

from mlplab.config.schema import Config, ThresholdConfig
from mlplab.data.base import DataModule
from mlplab.inference.calibration import fit_temperature
from mlplab.inference.threshold import Aim, choose
from mlplab.nn.heads import BinaryHead, ClassHead, RegressionHead
from mlplab.runs.folder import RunFolder
from mlplab.runs.result import RunResult
from mlplab.runs.saved_model import save_model
from mlplab.training.evaluation import BestModel, evaluate
from mlplab.training.predictions import write_predictions
from mlplab.training.summarising import summarise


def finish_model(best: BestModel, config: Config, data: DataModule, folder: RunFolder, result: RunResult) -> None:
    """Complete the model on held-out rows and save it. Only then are the test rows scored."""
    if isinstance(best.model.head, ClassHead) and config.calibrate:
        result.temperature = calibrate(best)
    if isinstance(best.model.head, RegressionHead) and best.model.head.log_outputs:
        match_total(best)
    result.threshold = choose_threshold(best, config)
    summarise(best.model, best.folds, best.val_outputs)
    save_model(folder.model, best.model, best.metrics)
    evaluate(best, data, result)
    write_predictions(best, folder.predictions_file)


def calibrate(best: BestModel) -> float | None:
    """Give all members one temperature, and return it if it is not 1."""
    if not len((held_out := best.out_of_fold()).targets):
        return None
    targets = best.model.head.encode(held_out.targets)
    temperature = fit_temperature(torch.cat(best.val_outputs), targets, held_out.weights)
    for member in best.members:
        cast(ClassHead, member.head).temperature.fill_(temperature)
    return None if temperature == 1 else temperature


def match_total(best: BestModel) -> None:
    """Scale predicted rates, so that those of the held-out rows have the true total."""
    held_out = best.out_of_fold()
    factors = (held_out.row_weights @ held_out.targets / (held_out.row_weights @ held_out.values)).nan_to_num(1, 1)
    for member in best.members:
        cast(RegressionHead, member.head).spread.mul_(torch.where(factors > 0, factors, 1))


def choose_threshold(best: BestModel, config: Config) -> dict[str, Any]:
    if not isinstance(best.model.head, BinaryHead):
        return {}
    setting = config.threshold.model_dump() if isinstance(config.threshold, ThresholdConfig) else config.threshold
    held_out, positive = best.out_of_fold(), best.blueprint.schema.classes[1]
    weights = None if held_out.weights is None else held_out.weights.numpy()
    chosen = choose(
        Aim.of(setting), held_out.values[:, 1].numpy(), held_out.targets[:, 0].numpy() == 1, positive, weights
    )
    for member in best.members:
        cast(BinaryHead, member.head).threshold.fill_(chosen.value)
    return chosen.to_json()
