"""After a forecaster's fit: its backtest, and the saved model, which learns on through the last row."""

import time
from dataclasses import replace
from typing import cast

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from mlplab.config.checks import parse_config
from mlplab.data.series.backtest import LAST_VALUE, SEASONAL_NAIVE
from mlplab.data.series.datamodule import Series, SeriesRows
from mlplab.errors import UserError
from mlplab.inference.writing import write_file
from mlplab.nn.bands import Bands
from mlplab.nn.forecast_head import ForecastHead, Targets, forecast_outcome
from mlplab.nn.metrics import score
from mlplab.nn.model import average
from mlplab.nn.stack import stack_states
from mlplab.runs.result import RunResult, Scores, defined
from mlplab.runs.saved_model import save_model
from mlplab.tables.naive import naive_forecasts
from mlplab.tables.names import renamed_beside
from mlplab.training.build import build_module
from mlplab.training.callbacks.best_weights import BestWeights
from mlplab.training.evaluation import BestModel
from mlplab.training.hardware import Hardware
from mlplab.training.job import Job
from mlplab.training.refitting import fit_further
from mlplab.training.threads import using_threads

LEVEL = 0.8  # of the bands in predictions.csv


def finish_forecaster(best: BestModel, job: Job, data: Series, hardware: Hardware, result: RunResult) -> None:
    result.is_backtest = True
    head, fold = cast(ForecastHead, best.model.head), best.folds[0]
    subsets = {"val": (fold.val, best.val_outputs), "test": (fold.test, best.test_outputs)}
    values = {
        split: head.for_targets(average([head(own) for own in outputs]), subset.raw_targets())
        for split, (subset, outputs) in subsets.items()
        if len(subset)
    }
    for split in values:
        subset, outputs = subsets[split]
        setattr(result, split, best.score(dict(enumerate(outputs)), subset)[0])
        result.scored_rows[split] = int((~_truth(data.rows, split).isnan()).sum())
    if "test" in values:
        _score_references(best, data.rows, head.decide(values["test"]), result)

    started = time.time()
    final = _learn_to_the_end(best, job, data, hardware, result.epochs)
    result.train_seconds = round(result.train_seconds + time.time() - started, 4)
    if values:
        truth = torch.cat([_truth(data.rows, split) for split in values])
        final.model.add_bands().fit(torch.cat(list(values.values())), truth)
        bands = Bands(head.channels, head.middle)  # from the validation alone, so that the test can judge them
        if "val" in values:
            bands.fit(values["val"], _truth(data.rows, "val"))
        write_file((_table(data.rows, head, bands, *own) for own in values.items()), job.folder.predictions_file)
    save_model(job.folder.model, final.model, best.metrics)


def _truth(rows: SeriesRows, split: str) -> Tensor:
    return Targets.of(rows.targets[rows.parts[split]]).values


def _score_references(best: BestModel, rows: SeriesRows, forecasts: Tensor, result: RunResult) -> None:
    panel, tested = rows.windows.panel, rows.parts["test"]
    seasons = ({SEASONAL_NAIVE: panel.series.season} if panel.series.season > 1 else {}) | {LAST_VALUE: 1}
    origins, (truth, _, naive_errors) = rows.windows.origins.positions[tested], Targets.of(rows.targets[tested])
    naive = {name: torch.from_numpy(naive_forecasts(panel, origins, season)) for name, season in seasons.items()}

    def scores(own: Tensor, steps: slice = slice(None)) -> Scores:
        return defined(score(best.metrics, forecast_outcome(own[:, steps], truth[:, steps], naive_errors)))

    result.references = {name: scores(own) for name, own in naive.items()}
    reached = int((~truth.isnan()).any(0).nonzero().max()) + 1
    result.by_step = [
        {name: scores(own, slice(step, step + 1)) for name, own in {"test": forecasts, **naive}.items()}
        for step in range(reached)
    ]


def _learn_to_the_end(best: BestModel, job: Job, data: Series, hardware: Hardware, epochs: int) -> BestModel:
    """Train the backtest's members once more, on windows through the last row, in this process."""
    settings = job.config.to_dict()
    settings["trainer"] |= {"devices": 1, "strategy": "auto", "max_epochs": epochs}
    job, weights = replace(job, config=parse_config(settings)), BestWeights()
    data.fitted_folds = folds = data.final_folds(job.config.folds, best.blueprint.head)
    try:
        module, pairs = build_module([job.config], [data]), zip(best.members, best.losses, strict=True)
        states = [nn.ModuleDict({"network": own.network, "loss": loss}).state_dict() for own, loss in pairs]
        module.load_state_dict(stack_states(states))
        with using_threads(hardware.threads):
            fit_further(job, module, data, hardware, [weights], validates=False)
    finally:
        data.fitted_folds = None
    if any(state.diverged for state in weights.states):
        raise UserError(f"Training diverged on the latest rows. Try optimizer.lr={job.config.optimizer.lr / 10:g}.")
    return BestModel.of(module, {at: state.weights for at, state in enumerate(weights.states)}, folds)


def _table(rows: SeriesRows, head: ForecastHead, bands: Bands, split: str, values: Tensor) -> pl.DataFrame:
    """List a split's forecasts."""
    panel, truth = rows.windows.panel, _truth(rows, split)
    origins, (window, step) = rows.windows.origins.positions[rows.parts[split]], np.nonzero(~truth.isnan().numpy())
    positions, owners = origins[window] + step + 1, panel.owners(origins[window])
    numbers = np.full(len(panel.values), -1)
    numbers[panel.positions[panel.positions >= 0]] = np.flatnonzero(panel.positions >= 0)
    ends = [torch.full_like(truth, torch.nan)] * 2
    if bands.highest_level >= LEVEL:
        ends = bands(values, head.floor, bands.limits(LEVEL))
    by_step = {"true": truth, "prediction": head.decide(values), "lower": ends[0], "upper": ends[1]}
    by_step["naive"] = torch.from_numpy(naive_forecasts(panel, origins, panel.series.season))
    columns = {"row": numbers[positions], "split": pl.repeat(split, len(step), eager=True), "ahead": step + 1}
    table = pl.DataFrame(columns | {name: own.numpy()[window, step] for name, own in by_step.items()}, nan_to_null=True)
    keys = panel.keys(owners, positions)
    return table.select("row", "split", *renamed_beside(table.columns, keys), *table.columns[2:])
