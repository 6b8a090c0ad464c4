"""What an ensemble is made of: its networks, and the columns that have a target encoding."""

from collections import Counter
from typing import Any

from mlplab.analysis.page import Block, PageTable
from mlplab.analysis.trained_run import TrainedRun
from mlplab.analysis.wording import number
from mlplab.nn.target_encoding import TargetEncoder

MAX_CROSSES = 12


def ensemble(run: TrainedRun) -> list[Block]:
    return [*_networks(run), *_encodings(run)]


def _networks(run: TrainedRun) -> list[Block]:
    if not (networks := sorted(run.result.networks, key=lambda own: -own["weight"])):
        return []
    rows = [
        [own["name"], f"{own['weight']:.0%}", number(own.get("loss", float("nan"))), *_design(own["settings"])]
        for own in networks
    ]
    caption = (
        "Outputs are averaged with these weights, which were fitted on rows that the networks did not train on. "
        "A network with no weight is not saved."
    )
    header = ["network", "weight", f"{run.held_out_name} loss", "layers", "activation", "dropout", "target encodings"]
    return [PageTable(header, rows, caption)]


def _design(settings: dict[str, Any]) -> list[str]:
    hidden = settings.get("hidden", [])
    return [
        ", ".join(map(str, hidden if isinstance(hidden, list) else [hidden])),
        settings.get("activation", "relu"),
        f"{settings.get('input_dropout', 0):g} of inputs, {settings.get('dropout', 0):g} of units",
        "yes" if settings.get("encodings") else "no",
    ]


def _encodings(run: TrainedRun) -> list[Block]:
    encoders = [part for part in run.model.modules() if isinstance(part, TargetEncoder)]
    if not (chosen := Counter(cross for encoder in encoders for cross in encoder.crosses)):
        return []
    rows = [
        [" \N{MULTIPLICATION SIGN} ".join(run.schema.inputs[at].name for at in cross), f"{folds} of {len(encoders)}"]
        for cross, folds in chosen.most_common(MAX_CROSSES)
    ]
    caption = "The columns and crosses that were chosen most often. Each fold chooses on its own training rows."
    return [PageTable(["target encoding", "folds"], rows, caption)]
