"""An epoch, a step and a whole small fit, beside the peers."""

from benchmarks.fits import MNIST_256, STEPS_ONLY, Stopwatch, epoch_seconds, fit_one, in_scratch
from benchmarks.peers import estimators, jax_scan, plain, tutorial
from benchmarks.peers.material import tensors
from benchmarks.timing import report, seconds, side_by_side

CPU, FLOAT32 = "trainer.accelerator=cpu", "trainer.precision=32-true"
STEPS = 214


def _tutorial_epoch(folder: str) -> float:
    watch = Stopwatch()
    tutorial.fit_mnist(folder, 2, [watch])
    return watch.later_epoch()


def mnist_epoch() -> None:
    contenders = {
        "mlplab": lambda: epoch_seconds(*MNIST_256, CPU),
        "mlplab in float32": lambda: epoch_seconds(*MNIST_256, CPU, FLOAT32),
        "tutorial Lightning": lambda: in_scratch(_tutorial_epoch),
        "plain PyTorch": lambda: in_scratch(lambda folder: plain.epoch_seconds(64, 55_000, folder)),
        "scikit-learn": estimators.sklearn_epoch_seconds,
        "skorch": lambda: in_scratch(estimators.skorch_epoch_seconds),
        "JAX, steps only": jax_scan.epoch_timer(64, 55_000),
    }
    report("MNIST epoch, 784-256-10, batch 64, with validation and checkpoints", side_by_side(contenders, 3))


def training_step() -> None:
    rows = STEPS * 256
    steps_only = (*MNIST_256, CPU, "dataset.batch_size=256", f"dataset.val_size={60_000 - rows}", *STEPS_ONLY)
    contenders = {
        "mlplab": lambda: epoch_seconds(*steps_only, epochs=5),
        "mlplab in float32": lambda: epoch_seconds(*steps_only, FLOAT32),
        "plain PyTorch": lambda: plain.epoch_seconds(256, rows, None),
        "JAX": jax_scan.epoch_timer(256, rows),
    }
    per_step = {name: [epoch / STEPS for epoch in times] for name, times in side_by_side(contenders, 9).items()}
    report(f"Training step, 784-256-10, batch 256, over a shuffled epoch of {STEPS} steps", per_step, "us")


def banknote_fit() -> None:
    tensors("banknote")
    contenders = {
        "mlplab": lambda: fit_one("experiment=banknote").train_seconds,
        "tutorial Lightning": lambda: in_scratch(lambda folder: seconds(lambda: tutorial.fit_banknote(folder))),
    }
    report("experiment=banknote, whole fit", side_by_side(contenders, 3))


def main() -> None:
    mnist_epoch()
    training_step()
    banknote_fit()
