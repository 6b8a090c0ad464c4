"""The importance of each input."""

import numpy as np

from mlplab.analysis.drawing import BLUE, panels, picture, shorten
from mlplab.analysis.importance import Importance
from mlplab.analysis.page import Block
from mlplab.analysis.sections.effects import effects
from mlplab.analysis.trained_run import TrainedRun

MAX_BARS = 20


def importance(run: TrainedRun, found: Importance) -> list[Block]:
    titles, rows = (f"permutation: rise in {found.error}", "input gradients: mean size"), run.held_out_name
    if image := run.schema.image:
        figure, axes = panels(2, width=7, height=2.9, margins=(0.05, 0.1, 0.35, 0.25))
        for plot, title, values in zip(axes, titles, (found.permutation, found.gradient), strict=True):
            figure.colorbar(plot.imshow(values.reshape(image.height, image.width), "magma", vmin=0), ax=plot)
            plot.set(title=title, xticks=[], yticks=[])
        caption = f"Left: each patch is swapped between {rows} images. Right: each pixel's gradient, times its spread."
        return [picture(figure, "importance", caption)]

    shown, total = found.ranking[:MAX_BARS], len(found.ranking)
    figure, (plot,) = panels(width=7, height=0.7 + 0.19 * max(len(shown), 4))
    plot.barh(np.arange(len(shown)), found.permutation[shown], color=BLUE)
    plot.set(title=titles[0], ylim=(len(shown) - 0.5, -0.5))
    plot.set_yticks(range(len(shown)), [shorten(run.schema.inputs[at].name, 36) for at in shown])
    caption = (
        f"What the model loses on {rows} rows when a column is shuffled. Columns that say the same thing share their "
        "importance."
    )
    if total > len(shown):
        caption += f" These are the first {len(shown)} of {total:,} columns."
    return [picture(figure, "importance", caption), *effects(run, found.ranking)]
