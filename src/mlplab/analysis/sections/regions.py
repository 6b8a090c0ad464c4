"""The model's own decisions over a plane: that of its two inputs, or of their first two principal components."""

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.lines import Line2D
from sklearn.decomposition import PCA
from torch import Tensor

from mlplab.analysis.drawing import panels, picture, shorten
from mlplab.analysis.page import Block
from mlplab.analysis.trained_run import TrainedRun
from mlplab.nn.model import in_chunks

MAX_POINTS, MAX_FITTED, MAX_GRID_POINTS, MAX_NAMED = 600, 1000, 160**2, 20


class Plane:
    """A plane through the standardised numeric columns. The other columns stay at their commonest values."""

    def __init__(self, run: TrainedRun, columns: list[int]) -> None:
        raw, self.columns = run.training.raw[:MAX_FITTED], columns
        numbers = raw[:, columns].numpy()
        self.centre, spread = np.nan_to_num(np.nanmean(numbers, 0)), np.nanstd(numbers, 0)
        self.spread = np.where((spread > 0) & (run.schema.image is None), spread, 1)
        self.pca = PCA(2, random_state=0).fit(self._standard(raw)) if len(columns) > 2 else None

        self.origin, self.directions = raw.new_zeros(raw.shape[1]), raw.new_zeros(2, raw.shape[1])
        for at in set(range(raw.shape[1])) - set(columns):
            commonest = raw[:, at].nan_to_num(-1).mode().values
            self.origin[at] = commonest if commonest >= 0 else torch.nan
        self.origin[columns] = raw.new_tensor(self.centre if self.pca else 0)
        self.directions[:, columns] = raw.new_tensor(self.pca.components_ * self.spread if self.pca else np.eye(2))

    def _standard(self, raw: Tensor) -> np.ndarray:
        return np.nan_to_num((raw[:, self.columns].numpy() - self.centre) / self.spread)

    def project(self, raw: Tensor) -> np.ndarray:
        standard = self._standard(raw)
        return self.pca.transform(standard) if self.pca else standard * self.spread + self.centre

    def lift(self, points: Tensor) -> Tensor:
        """Map points of the plane back to raw rows."""
        return torch.addmm(self.origin, points.to(self.origin.dtype), self.directions)


def regions(run: TrainedRun) -> list[Block]:
    schema, model = run.schema, run.model
    columns = [at for at, column in enumerate(schema.inputs) if column.kind == "number"]
    if len(columns) < 2 or len(run.training) < 3:
        return []
    plane = Plane(run, columns)
    points = plane.project(run.scored.raw[:MAX_POINTS])
    low, high = np.quantile(np.vstack([points, plane.project(run.training.raw[:MAX_POINTS])]), [0.005, 0.995], axis=0)
    margin = np.where(high > low, 0.1 * (high - low), 1)
    low, high = low - margin, high + margin
    side = max(int(run.row_budget(MAX_GRID_POINTS, 2 * len(model.members)) ** 0.5), 40)
    grid = np.stack(np.meshgrid(*np.linspace(low, high, side).T), -1).reshape(-1, 2)
    decided = in_chunks(lambda chunk: model.head.decide(model(plane.lift(chunk))), torch.from_numpy(grid))

    palette = np.array(colormaps["tab10" if len(schema.classes) <= 10 else "tab20"].colors)  # type: ignore[attr-defined]
    truth = run.scored.outcome.targets[:MAX_POINTS, 0].long().numpy()
    figure, (plot,) = panels(width=7, height=4.2)
    shades = palette[decided[:, 0].numpy() % len(palette)].reshape(side, side, 3)
    plot.imshow(0.72 + 0.28 * shades, extent=(low[0], high[0], low[1], high[1]), origin="lower", aspect="auto")
    plot.scatter(points[:, 0], points[:, 1], c=palette[truth % len(palette)], s=14, edgecolors="white", linewidths=0.3)
    names = [shorten(schema.inputs[at].name, 40) for at in columns[:2]]
    caption = "The background is the model's decision; the dots are rows, coloured by their true class."
    if plane.pca:
        shares = np.nan_to_num(plane.pca.explained_variance_ratio_)
        names = [f"component {number} ({share:.0%} of the variance)" for number, share in enumerate(shares, 1)]
        caption += " The rows lie off this plane, so a dot on another colour need not be a mistake."
    if len(columns) < len(schema.inputs):
        caption += " Other kinds of column are held at their commonest values."
    plot.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel=names[0], ylabel=names[1])
    if len(schema.classes) <= MAX_NAMED:
        dots = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in palette[: len(schema.classes)]]
        labels, title = [shorten(label) for label in schema.classes], shorten(schema.targets[0].name)
        figure.legend(dots, labels, loc="outside right upper", title=title)
    else:
        caption += f" Colours repeat among the {len(schema.classes):,} classes."
    return [picture(figure, "decision regions", caption)]
