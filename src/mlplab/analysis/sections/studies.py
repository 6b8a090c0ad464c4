"""The slower studies of `mlplab report --full`."""

import numpy as np
import torch

from mlplab.analysis.baselines import baselines
from mlplab.analysis.drawing import BLUE, panels, picture
from mlplab.analysis.page import Block, PageTable
from mlplab.analysis.trained_run import TrainedRun
from mlplab.analysis.wording import number
from mlplab.nn import metrics
from mlplab.nn.model import in_chunks

NOISE_LEVELS = (0, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2)


def noise(run: TrainedRun) -> list[Block]:
    schema, model, sample = run.schema, run.model, run.scored
    known = run.training.raw.numpy()
    spread = np.nan_to_num(np.nanstd(known, axis=None if schema.image else 0))
    spread = spread * np.isin(range(schema.width), [at for at, own in enumerate(schema.inputs) if own.kind == "number"])
    if not spread.any():
        return ["There is no numeric input to add noise to."]
    name, metric = ("accuracy", metrics.accuracy) if schema.classes else ("R2", metrics.r2)
    unit = torch.from_numpy(np.random.default_rng(0).standard_normal(sample.raw.shape) * spread).to(sample.raw.dtype)
    scores = [
        metric(
            model.head.outcome(
                in_chunks(model, sample.raw + level * unit), sample.outcome.targets, sample.outcome.weights
            )
        )
        for level in NOISE_LEVELS
    ]
    figure, (plot,) = panels()
    plot.plot(NOISE_LEVELS, scores, "o-", color=BLUE)
    plot.set(xlabel="noise, in standard deviations of the input", ylabel=name)
    rows = [[f"{level:g}", number(score)] for level, score in zip(NOISE_LEVELS, scores, strict=True)]
    caption = f"Gaussian noise is added to every numeric input of {run.scored_name}."
    return [picture(figure, "noise", caption), PageTable(["noise", name], rows)]


def other_models(run: TrainedRun) -> list[Block]:
    ours, *others = entries = baselines(run)
    names, monitor = list(ours.scores), run.config.metrics.monitor
    rows = []
    for entry in entries:
        scores = [number(entry.scores.get(name, np.nan)) for name in names]
        rows.append([entry.name, *scores, f"{entry.rows:,}", f"{entry.seconds:.1f}"])
    caption = f"On {run.scored_name}. The others are scikit-learn's, untuned."
    if run.result.threshold:
        caption += " All decide at a probability of 0.5 here."
    blocks: list[Block] = [PageTable(["model", *names, "training rows", "seconds"], rows, caption, marked=0)]
    sign = -1 if monitor in run.config.metrics.lower_is_better else 1
    if monitor in ours.scores and (rivals := [entry for entry in others if monitor in entry.scores]):
        best = max(rivals, key=lambda entry: sign * entry.scores[monitor])
        fewer = f" It was fitted on only {best.rows:,} of the rows." if best.rows < ours.rows else ""
        fewer += " Of a text, the others see only its length." if run.schema.term_slots else ""
        verdict = f"The best of the others by {monitor} is {best.name}, at {number(best.scores[monitor])}"
        blocks.insert(0, f"{verdict} to this model's {number(ours.scores[monitor])}.{fewer}")
    return blocks
