"""The training curves, and the layers of the trained network."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mlplab.analysis.drawing import AXIS_MARGINS, BLUE, FULL, GREY, ORANGE, panels, picture, plain_log_scale
from mlplab.analysis.events import Curve
from mlplab.analysis.layers import Layer
from mlplab.analysis.page import Block, Listing, PageTable
from mlplab.analysis.trained_run import TrainedRun
from mlplab.plurals import counted

MAX_METRICS, MAX_LAYERS = 3, 10
DIAGNOSTICS = ("weight_mean", "weight_std", "gradient_norm", "dead_share")


def curves(logged: Mapping[str, Curve], best_epochs: Sequence[int]) -> list[Block]:
    names = [tag.removeprefix("train/") for tag in logged if tag.startswith("train/")][:MAX_METRICS]
    if not names:
        return ["No curves were logged."]
    figure, axes = panels(len(names) + ("lr" in logged), width=FULL, height=2.7, margins=AXIS_MARGINS)
    for name, plot in zip(names, axes, strict=False):
        for split, label, colour in (("train", "training", BLUE), ("val", "validation", ORANGE)):
            if curve := logged.get(f"{split}/{name}"):
                _line(plot, curve, color=colour, label=label)
        for number, epoch in enumerate(sorted(set(best_epochs))):
            plot.axvline(epoch, color=GREY, linestyle="--", linewidth=1, label=None if number else "chosen epoch")
        plot.set_title(name)
    losses = np.concatenate([logged[tag].values for tag in ("train/loss", "val/loss") if tag in logged])
    if np.nanmax(losses) > 30 * np.nanmin(losses) > 0:
        plain_log_scale(axes[0].yaxis)
    axes[0].legend()
    if "lr" in logged:
        _line(axes[-1], logged["lr"], color=GREY)
        axes[-1].set_title("learning rate")
    caption = "Training scores are taken during each epoch, with any dropout and augmentation on."
    if len(best_epochs) > 1:
        caption += " Curves are means over the folds, and each fold has its own chosen epoch."
    return [picture(figure, "curves", caption), *_diagnostics(logged)]


def _line(plot: Axes, curve: Curve, **style: object) -> None:
    plot.plot(*curve, marker="." if len(curve.epochs) < 15 else "", **style)  # type: ignore[arg-type]
    plot.set_xlabel("epoch")
    plot.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


def _diagnostics(logged: Mapping[str, Curve]) -> list[Block]:
    layers = [tag.partition("/")[2] for tag in logged if tag.startswith("gradient_norm/")]
    if not layers:
        return []
    layers = layers[:: -(-len(layers) // MAX_LAYERS)]
    figure, axes = panels(len(DIAGNOSTICS), width=FULL, height=2.7)
    for kind, plot in zip(DIAGNOSTICS, axes, strict=True):
        for number, layer in enumerate(layers):
            if curve := logged.get(f"{kind}/{layer}"):
                _line(plot, curve, color=f"C{number}", label=layer)
        plot.set_title(kind.replace("_", " "))
    plain_log_scale(axes[2].yaxis)
    axes[3].set_ylim(-0.02, 1.02)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return [picture(figure, "layers", "Each layer, epoch by epoch. TensorBoard has the weights' histograms.")]


def network(run: TrainedRun, layers: Sequence[Layer]) -> list[Block]:
    members, rows = len(run.model.members), []
    for layer in layers:
        shape = " \N{MULTIPLICATION SIGN} ".join(f"{size:,}" for size in reversed(layer.weights.shape))
        sizes = (layer.weights.mean(), layer.weights.std(correction=0), layer.gradient)
        dead = "" if layer.dead is None else f"{layer.dead:.0%}"
        rows.append([layer.name, shape, *(f"{float(size):.3g}" for size in sizes), dead])
    ensemble = f" The model is the mean of {members} such networks; this is the first." if members > 1 else ""
    if run.result.networks:
        ensemble = " That is for one fold. Below is its network with the most weight."
    return [
        f"{counted(run.result.parameters, 'parameter')}.{ensemble}",
        PageTable(
            ["layer", "weights", "mean", "spread", "gradient norm", "dead units"],
            rows,
            f"At the chosen epoch, on {len(run.batch[0]):,} training rows. callbacks=diagnostics logs every epoch.",
        ),
        Listing(str(run.model.members[0].network), folded_under="The PyTorch module"),
    ]
