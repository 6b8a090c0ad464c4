"""Lightning as its tutorials teach it: a DataLoader, `self.log` and a torchmetric at each step, stock callbacks.

As a Hydra script: `python -m benchmarks.peers.tutorial -m experiment=banknote lr=0.001,0.01 seed=0,1`.
"""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import hydra
import lightning
import torch
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset, random_split
from torchmetrics import Accuracy

from benchmarks.peers.material import network, tensors, torchvision_mnist

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
logging.getLogger("lightning.fabric").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="lightning")


class Classifier(lightning.LightningModule):
    def __init__(self, model: nn.Module, loss: nn.Module, lr: float, task: str) -> None:
        super().__init__()
        self.model, self.loss, self.lr = model, loss, lr
        self.accuracy = nn.ModuleDict({f"{split}_acc": Accuracy(task, num_classes=10) for split in ("train", "val")})

    def step(self, batch: tuple[Tensor, Tensor], split: str) -> Tensor:
        features, targets = batch
        logits = self.model(features)
        loss, accuracy = self.loss(logits, targets), self.accuracy[f"{split}_acc"]
        accuracy(logits, targets)
        self.log(f"{split}_loss", loss)
        self.log(f"{split}_acc", accuracy)
        return loss

    def training_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        return self.step(batch, "train")

    def validation_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> None:
        self.step(batch, "val")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.lr)


def _trainer(folder: str, epochs: int, callbacks: Sequence[lightning.Callback] = ()) -> lightning.Trainer:
    return lightning.Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        default_root_dir=folder,
        callbacks=[ModelCheckpoint(monitor="val_loss", save_last=True), *callbacks],
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
    )


def fit_mnist(folder: str, epochs: int, callbacks: Sequence[lightning.Callback]) -> None:
    train, val = random_split(torchvision_mnist(train=True), [55_000, 5_000])
    module = Classifier(network(784, 256, 10), nn.CrossEntropyLoss(), 1e-3, "multiclass")
    _trainer(folder, epochs, callbacks).fit(module, DataLoader(train, 64, shuffle=True), DataLoader(val, 64))


def fit_banknote(folder: str, lr: float = 1e-3, seed: int = 0) -> None:
    torch.manual_seed(seed)
    train, val = (TensorDataset(x, y.float()[:, None]) for x, y in map(tensors("banknote").get, ("train", "val")))
    module = Classifier(network(4, 16, 8, 1, batch_norm=True), nn.BCEWithLogitsLoss(), lr, "binary")
    _trainer(folder, 100).fit(module, DataLoader(train, 32, shuffle=True), DataLoader(val, 32))


@dataclass
class Settings:
    experiment: str = "banknote"
    lr: float = 1e-3
    seed: int = 0


def _job(settings: Settings) -> None:
    {"banknote": fit_banknote}[settings.experiment](HydraConfig.get().runtime.output_dir, settings.lr, settings.seed)


if __name__ == "__main__":
    tensors("banknote")  # while mlplab's Hydra can still be started
    ConfigStore.instance().store("tutorial", Settings)
    hydra.main(None, "tutorial", version_base="1.3")(_job)()
