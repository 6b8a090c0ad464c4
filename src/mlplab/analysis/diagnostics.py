"""`callbacks=diagnostics`: each layer's weights, gradient size and dead units, epoch by epoch."""

import copy
from typing import Any

from lightning.pytorch import Callback, Trainer
from torch import nn

from mlplab.analysis.layers import probe
from mlplab.data.batches import Batch
from mlplab.nn.stack import Stack, unwrap
from mlplab.training.curves import Curves


class Diagnostics(Callback):
    """Probes a copy of each member on a fixed sample of its rows, so training keeps its route and its result."""

    def __init__(self, rows: int = 512) -> None:
        self.rows = rows
        self._batches: dict[int, Batch] = {}

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._runs = [run for run in pl_module.runs if not run.over and trainer.is_global_zero]

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        scores = pl_module.epoch_scores()
        loggers = next((callback.loggers for callback in trainer.callbacks if isinstance(callback, Curves)), {})
        for run in self._runs:
            for member in run.members:
                if member not in self._batches:
                    self._batches[member] = trainer.datamodule.feed.train[member].sample(0, self.rows)
                network, loss = _copy_of(pl_module.network, member), _copy_of(pl_module.loss, member)
                for layer in probe(network, loss, *self._batches[member]):
                    found = {
                        "weight_mean": float(layer.weights.mean()),
                        "weight_std": float(layer.weights.std(correction=0)),
                        "gradient_norm": layer.gradient,
                        "dead_share": layer.dead,
                    }
                    scores[member] |= {f"{kind}/{layer.name}": v for kind, v in found.items() if v is not None}
                    if loggers and member == run.members[0] and layer.weights.isfinite().all():
                        writer, epoch = loggers[run.members].experiment, trainer.current_epoch + 1
                        writer.add_histogram(f"weights/{layer.name}", layer.weights, epoch, bins=50)


def _copy_of(module: nn.Module, member: int) -> nn.Module:
    alone = copy.deepcopy(unwrap(module))
    for tensor in (*alone.parameters(), *alone.buffers()) if isinstance(module, Stack) else ():
        tensor.grad, tensor.data = None, tensor.data[member]
    return alone.cpu().eval()
