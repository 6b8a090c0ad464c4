"""On a CUDA card: the graph route beside tuned eager Lightning, and a stack of 64 beside 64 fits in turn."""

import logging
import warnings

import lightning
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.fits import MNIST_256, STEPS_ONLY, Stopwatch, epoch_seconds, fit_one, fit_stack
from benchmarks.peers.material import network, tensors
from benchmarks.timing import report, side_by_side

CUDA = (*MNIST_256, "trainer.accelerator=cuda")


class Eager(lightning.LightningModule):
    """Data on the card, batches by indexing, fused Adam, and nothing logged, validated or saved."""

    def __init__(self) -> None:
        super().__init__()
        self.model = network(784, 256, 10)
        self.features, self.labels = (part.cuda() for part in tensors("mnist")["train"])

    def training_step(self, rows: Tensor, batch_idx: int) -> Tensor:
        return functional.cross_entropy(self.model(self.features[rows]), self.labels[rows])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), fused=True)


def _eager_epoch(batch_size: int) -> float:
    watch, batches = Stopwatch(), list(torch.randperm(55_000, device="cuda").split(batch_size))
    trainer = lightning.Trainer(accelerator="cuda", devices=1, max_epochs=3, barebones=True, callbacks=[watch])
    trainer.fit(Eager(), torch.utils.data.DataLoader(batches, batch_size=None))
    return watch.later_epoch()


def main() -> None:
    if not torch.cuda.is_available():
        print("\nNo CUDA device: the GPU benchmark did not run.")
        return
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning")
    print(f"\n{torch.cuda.get_device_name()}")
    for size in (64, 256):
        ours = (*CUDA, f"dataset.batch_size={size}")
        contenders = {
            "mlplab": lambda ours=ours: epoch_seconds(*ours, epochs=6),
            "mlplab, steps only": lambda ours=ours: epoch_seconds(*ours, *STEPS_ONLY, epochs=6),
            "mlplab without the graph": lambda ours=ours: epoch_seconds(*ours, "speed.cuda_graph=false"),
            "tuned eager Lightning, steps only": lambda size=size: _eager_epoch(size),
        }
        title = f"MNIST epoch on the GPU, 784-256-10, batch {size}, with validation and checkpoints"
        report(title, side_by_side(contenders, 2), "ms")

    jobs = [(*CUDA, f"seed={seed}") for seed in range(64)]
    contenders = {
        "one stack": lambda: fit_stack(jobs)[0].train_seconds,
        "in turn": lambda: sum(fit_one(*job).train_seconds for job in jobs),
    }
    report("64 MNIST networks, 784-256-10, batch 64, 10 epochs, whole fits", side_by_side(contenders, 1))
