"""The test rows on which the model was most wrong."""

import numpy as np

from mlplab.analysis.drawing import gallery
from mlplab.analysis.page import Block, PageTable
from mlplab.analysis.trained_run import TrainedRun, ideal_values
from mlplab.tables.cell_text import cell

MAX_IMAGES, MAX_ROWS, MAX_COLUMNS = 24, 12, 7


def mistakes(run: TrainedRun, ranking: np.ndarray) -> list[Block]:
    schema, outcome, raw = run.schema, run.scored.outcome, run.scored.raw.numpy()
    truth, decided, values = (part.numpy() for part in (outcome.targets, outcome.decisions, outcome.values))
    if len(schema.targets) == 1 and schema.classes:
        severity = values[np.arange(len(values)), decided[:, 0]][:, None]
    else:
        severity = abs(values - ideal_values(outcome).numpy()) / (1 if schema.classes else truth.std(0) + 1e-300)
    errors = np.where(truth != decided, severity, 0)
    size, target = errors.max(1), errors.argmax(1)
    worst = np.argsort(-size, kind="stable")[: np.count_nonzero(size)]
    if not len(worst):
        return [f"There is no mistake on the {run.scored_name}."]

    def labels(row: int) -> list[str]:
        return [cell(schema.targets[target[row]], part[row, target[row]]) for part in (truth, decided)]

    caption = (
        f"The most confident of {len(worst):,} mistakes on {run.scored_name}."
        if schema.classes
        else f"The largest errors on {run.scored_name}."
    )
    if schema.image:
        worst = worst[:MAX_IMAGES]
        titles = [
            (f"is {labels(row)[0]}", f"said {labels(row)[1]}", f"{size[row]:.0%} sure" if schema.classes else "")
            for row in worst
        ]
        return [gallery(schema.image, raw[worst], titles, "mistakes", caption)]

    columns, several, rows = ranking[:MAX_COLUMNS], len(schema.targets) > 1, []
    for row in worst[:MAX_ROWS]:
        which = [schema.targets[target[row]].name] if several else []
        probability = [f"{size[row]:.3f}"] if schema.classes else []
        rows.append([*which, *labels(row), *probability, *(cell(schema.inputs[at], raw[row, at]) for at in columns)])
    header = ["target", "true", "predicted"] if several else ["true", "predicted"]
    if schema.classes:
        header.append("probability")
    if len(ranking) > MAX_COLUMNS:
        caption += " The most important columns are shown."
    return [PageTable([*header, *(schema.inputs[at].name for at in columns)], rows, caption)]
