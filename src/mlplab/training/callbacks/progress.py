"""One progress bar for the whole fit, drawn only on a terminal."""

from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn


class EpochProgressBar(ProgressBar):
    stackable = True

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._bar: Progress | None = None

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        console = Console(stderr=True)
        if self._enabled and console.is_terminal:
            columns = (
                TextColumn("{task.description}"),
                BarColumn(),
                TimeRemainingColumn(),
                TextColumn("{task.fields[scores]}"),
            )
            self._bar = Progress(*columns, console=console, transient=True, refresh_per_second=5, redirect_stdout=False)
            total = trainer.max_epochs if trainer.max_epochs and trainer.max_epochs > 0 else None
            self._task = self._bar.add_task("", total=total, completed=trainer.current_epoch, scores="")
            self._bar.start()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if self._bar:
            done = trainer.current_epoch + (batch_idx + 1) / trainer.num_training_batches
            self._bar.update(
                self._task, completed=done, description=f"Epoch {trainer.current_epoch + 1}/{trainer.max_epochs}"
            )

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._bar:
            shown = (
                f"{name} {value:.4f}" for name, value in trainer.callback_metrics.items() if name.startswith("val/")
            )
            self._bar.update(self._task, scores="  ".join(shown))

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.on_train_end(trainer, pl_module)
