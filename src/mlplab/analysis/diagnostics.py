"""`callbacks=diagnostics`: each layer's weights, gradient size and dead units, epoch by epoch."""

from typing import cast

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from mlplab.analysis.layers import probe
from mlplab.data.folds import Batch
from mlplab.data.loaders import TrainLoader
from mlplab.runs.result import Scores
from mlplab.training.callbacks.base import module_of
from mlplab.training.scoring import mean_scores


class Diagnostics(Callback):
    """A callback that probes a copy of each member on fixed rows, so training itself is unaffected."""

    def __init__(self, rows: int = 512) -> None:
        self.rows = rows
        self._batches: list[Batch] = []

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._batches = [subset.sample(0, self.rows) for subset in cast(TrainLoader, trainer.train_dataloader).subsets]

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module, state, epoch = module_of(trainer), pl_module.state_dict(), trainer.current_epoch + 1
        boards = [logger for logger in trainer.loggers if isinstance(logger, TensorBoardLogger)]
        scores: dict[int, Scores] = {}
        for at, batch in enumerate(self._batches):
            member, loss = module.ensemble.extract(at, module.member_state(at, state))
            scores[at] = {}
            for layer in probe(member.network, loss, *batch):
                found = {
                    "weight_mean": float(layer.weights.mean()),
                    "weight_std": float(layer.weights.std(correction=0)),
                    "gradient_norm": layer.gradient,
                    "dead_share": layer.dead,
                }
                scores[at] |= {f"{kind}/{layer.name}": value for kind, value in found.items() if value is not None}
                for board in boards if at == 0 and layer.weights.isfinite().all() else ():
                    board.experiment.add_histogram(f"weights/{layer.name}", layer.weights, epoch, 50)
        module.log_dict(mean_scores(scores))
