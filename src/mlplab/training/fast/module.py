"""The fast route: one Lightning batch holds a block of steps, and each step replays a trace of the module's own."""

from typing import TYPE_CHECKING, Any, cast

from lightning.pytorch import Trainer
from lightning.pytorch.utilities import rank_zero_warn
from torch import Tensor

from mlplab.data.base import DataModule
from mlplab.data.folds import Batch
from mlplab.data.loaders import TrainLoader
from mlplab.errors import first_line
from mlplab.training.module import MLPModule

if TYPE_CHECKING:
    from mlplab.training.fast.blocks import BlockRunner


class FastMLPModule(MLPModule):
    """An MLPModule that takes many steps for each of Lightning's batches, to the same weights.

    Where the Trainer needs to see every step, it says why and takes the standard loop.
    """

    def __init__(self, *arguments: Any, cuda_graph: bool = True, compile: bool = False, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.cuda_graph, self.compile_step = cuda_graph, compile
        self.fallback_reason: str | None = None
        self._route_chosen = False
        self._runner: BlockRunner | None = None

    def choose_route(self, trainer: Trainer, data: object) -> str | None:
        """Decide on the route of the next fit, and return the reason if it is the standard loop."""
        try:
            from mlplab.training.fast.fallback import fallback_reason

            self.fallback_reason = fallback_reason(self, trainer, data, FastMLPModule)
        except Exception as error:  # a private name has changed
            self.fallback_reason = f"this release of torch or Lightning ({first_line(error)})"
        self._route_chosen = True
        return self.fallback_reason

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage != "fit":
            return
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not self._route_chosen:
            self.choose_route(self.trainer, data)
        self._route_chosen, self._runner = False, None
        if self.fallback_reason:
            rank_zero_warn(f"Using Lightning's standard loop because of {self.fallback_reason}.")
        if isinstance(data, DataModule):
            data.prepared_data().in_blocks = not self.fallback_reason

    def teardown(self, stage: str) -> None:
        self._runner = None  # traces hold on to this fit's optimizer

    def total_steps(self) -> int:
        batches = super().total_steps()  # Lightning makes its loader to count them
        if self.fallback_reason:
            return batches
        loader = cast(TrainLoader, self.trainer.train_dataloader)
        return batches // len(loader) * loader.steps

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        if self.fallback_reason:
            return super().training_step(batch, batch_idx)
        if self._runner is None:
            from mlplab.training.fast.blocks import BlockRunner

            self._runner = BlockRunner(self, self.cuda_graph, self.compile_step)
        losses, outputs = self._runner.run(batch, starts_epoch=batch_idx == 0)
        # (steps, [members,] rows, ...) -> (members, steps * rows, ...)
        outputs, targets = (
            part.transpose(0, 1).flatten(1, 2) if self.stacked else part.flatten(0, 1)[None]
            for part in (outputs, batch.targets)
        )
        self.train_outputs.add(outputs, targets, losses.mean(0).reshape(-1))
        self.first_losses = self.first_losses or losses[0].flatten().tolist()
        return losses[-1].sum()

    # The block has done the work of the hooks below.

    def backward(self, *arguments: Any, **settings: Any) -> None:
        if self.fallback_reason:
            super().backward(*arguments, **settings)

    def optimizer_step(self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None) -> None:
        if self.fallback_reason:
            super().optimizer_step(epoch, batch_idx, optimizer, optimizer_closure)
        else:
            optimizer_closure()

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if self.fallback_reason or self.trainer.lr_scheduler_configs[0].interval != "step":
            super().lr_scheduler_step(scheduler, metric)
