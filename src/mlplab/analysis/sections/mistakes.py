"""The test rows on which the model was most wrong."""

import numpy as np

from mlplab.analysis.drawing import gallery
from mlplab.analysis.page import Block, PageTable
from mlplab.analysis.trained_run import TrainedRun, ideal_values
from mlplab.analysis.wording import cell

MAX_IMAGES, MAX_ROWS, MAX_COLUMNS = 24, 12, 7


def mistakes(run: TrainedRun, ranking: np.ndarray) -> list[Block]:
    schema, outcome, raw = run.schema, run.scored.outcome, run.scored.raw.numpy()
    truth, decided, values = (part.numpy() for part in (outcome.targets, outcome.decisions, outcome.values))
    if len(schema.targets) == 1 and schema.classes:
        sureness = values[np.arange(len(values)), decided[:, 0]][:, None]
    else:
        sureness = abs(values - ideal_values(outcome).numpy()) / (1 if schema.classes else truth.std(0) + 1e-300)
    wrongness = np.where(truth != decided, sureness, 0)
    size, target = wrongness.max(1), wrongness.argmax(1)
    worst = np.argsort(-size, kind="stable")[: np.count_nonzero(size)]
    if not len(worst):
        return [f"There is no mistake on the {run.scored_name}."]

    def verdict(row: int) -> list[str]:
        return [cell(schema.targets[target[row]], part[row, target[row]]) for part in (truth, decided)]

    caption = (
        f"The most confident of {len(worst):,} mistakes on {run.scored_name}."
        if schema.classes
        else f"The largest errors on {run.scored_name}."
    )
    if schema.image:
        worst = worst[:MAX_IMAGES]
        sure = [f"{size[row]:.0%} sure" if schema.classes else "" for row in worst]
        titles = [
            (f"is {verdict(row)[0]}", f"said {verdict(row)[1]}", odds) for row, odds in zip(worst, sure, strict=True)
        ]
        return [gallery(schema.image, raw[worst], titles, "mistakes", caption)]

    columns, several, rows = ranking[:MAX_COLUMNS], len(schema.targets) > 1, []
    for row in worst[:MAX_ROWS]:
        which = [schema.targets[target[row]].name] if several else []
        sure = [f"{size[row]:.3f}"] if schema.classes else []
        rows.append([*which, *verdict(row), *sure, *(cell(schema.inputs[at], raw[row, at]) for at in columns)])
    header = [*["target"] * several, "true", "predicted", *["probability"] * bool(schema.classes)]
    header += [schema.inputs[at].name for at in columns]
    return [PageTable(header, rows, caption + " The most important columns are shown." * (len(ranking) > MAX_COLUMNS))]
