"""How a regression does on the test rows, and the formula that it has learned."""

from typing import cast

from matplotlib.ticker import MaxNLocator
from sklearn.metrics import PredictionErrorDisplay

from mlplab.analysis.drawing import BLUE, FULL, panels, picture, shorten
from mlplab.analysis.expression import exact_expression, fitted_expression, is_linear
from mlplab.analysis.page import Block, Listing
from mlplab.analysis.trained_run import TrainedRun
from mlplab.nn.heads import RegressionHead

MAX_TARGETS, MAX_POINTS = 4, 2000


def predictions(run: TrainedRun) -> list[Block]:
    outcome, targets = run.scored.outcome, run.schema.targets
    blocks: list[Block] = []
    for at, target in enumerate(targets[:MAX_TARGETS]):
        truth, predicted = outcome.targets[:, at].numpy(), outcome.values[:, at].numpy()
        figure, (against, residuals, spread) = panels(3, width=FULL, height=3.2)
        display = PredictionErrorDisplay(y_true=truth[:MAX_POINTS], y_pred=predicted[:MAX_POINTS])
        dots = {"s": 10, "alpha": 0.8 if len(truth) < 200 else 0.3, "linewidths": 0}
        display.plot(against, kind="actual_vs_predicted", scatter_kwargs=dots)
        display.plot(residuals, kind="residual_vs_predicted", scatter_kwargs=dots)
        spread.hist(truth - predicted, min(40, len(truth) // 4 + 3), color=BLUE, histtype="stepfilled")
        against.set(title=shorten(target.name, 36), xlabel="predicted", ylabel="true")
        residuals.set(title="residuals", xlabel="predicted", ylabel="true - predicted")
        spread.set(title="their distribution", xlabel="true - predicted", ylabel="rows")
        for plot in (against, residuals, spread):
            plot.xaxis.set_major_locator(MaxNLocator(4))
        against.yaxis.set_major_locator(MaxNLocator(4))
        caption = f"On {run.scored_name}. A curve or a fan in the residuals is a pattern that the model has missed."
        blocks.append(picture(figure, f"predicted against true {at + 1}", caption))
    if len(targets) > MAX_TARGETS:
        blocks.append(f"These are the first {MAX_TARGETS} of {len(targets)} targets.")
    return blocks


def expression(run: TrainedRun) -> list[Block]:
    if is_linear(run.config) and (lines := exact_expression(run.model)):
        clipped = " Below 0 it predicts 0." if cast(RegressionHead, run.model.head).floor.isfinite().any() else ""
        return [f"The model is linear, and this is exactly what it computes.{clipped}", Listing("\n".join(lines))]
    raw = run.training.raw[: run.row_budget(MAX_POINTS, len(run.model.members))]
    lines = fitted_expression(run.model, raw)
    return [
        "The linear formula nearest to the model's predictions on training rows. R2 says how much of the model it "
        "captures, not how good the model is.",
        Listing("\n".join(lines)),
    ]
