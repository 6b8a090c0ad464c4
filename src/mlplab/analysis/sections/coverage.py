"""How often the prediction intervals hold the truth on the test rows."""

import numpy as np

from mlplab.analysis.page import Block, PageTable
from mlplab.analysis.trained_run import TrainedRun
from mlplab.analysis.wording import number
from mlplab.inference.forward import predict_bounds
from mlplab.nn.model import in_chunks
from mlplab.runs.result import MIN_SCORED_ROWS

LEVELS = (0.5, 0.8, 0.9, 0.95)
MAX_TARGETS, MIN_FIFTH = 4, 20


def coverage(run: TrainedRun) -> list[Block]:
    model, sample, targets = run.model, run.scored, run.schema.targets
    if not model.intervals or len(run.data.test_rows) < MIN_SCORED_ROWS:
        return []
    truth, predicted = sample.outcome.targets.numpy(), sample.outcome.values.numpy()
    weights = sample.outcome.row_weights.numpy()
    values = predicted if model.head.outputs == len(targets) else in_chunks(model, sample.raw).numpy()
    by_fifths, rows = len(truth) >= 5 * MIN_FIFTH, []
    for level in (level for level in LEVELS if level <= model.intervals.highest_level):
        lower, upper = np.split(predict_bounds(model, sample.raw.numpy(), values, model.intervals.limits(level)), 2, 1)
        for at, target in enumerate(targets[:MAX_TARGETS]):
            inside, order = ((lower <= truth) & (truth <= upper))[:, at], predicted[:, at].argsort()
            parts = [order, *(np.array_split(order, 5)[::4] if by_fifths else ())]
            shares = [f"{np.average(inside[part], weights=weights[part]):.1%}" for part in parts]
            name = f"{level:.0%}" if len(targets) == 1 else f"{target.name}, {level:.0%}"
            rows.append([name, *shares, number(np.average((upper - lower)[:, at], weights=weights))])
    header = ["level", "covered", *(["lowest fifth", "highest fifth"] if by_fifths else []), "mean width"]
    caption = f"On {run.scored_name}" + (
        ", and the fifths of them with the lowest and highest predictions." if by_fifths else "."
    )
    how = "`mlplab predict --interval 0.9` gives each row an interval, which is wider where the model has erred more."
    return [how, PageTable(header, rows, caption)] if rows else []
