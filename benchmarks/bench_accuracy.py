"""Time to 98.5% on MNIST, over five seeds. The peer takes about ten minutes."""

import statistics

from benchmarks.fits import fit_one
from benchmarks.peers.plain import course_recipe

GOAL = 0.985


def main() -> None:
    print(f"\nTime to {GOAL:.1%} on MNIST\n")
    print("| Seed | mnist_fast (s) | Test accuracy | Plain mnist_regularized (s) | Test accuracy | Ratio |")
    print("| --- " * 6 + "|")
    rows = []
    for seed in range(5):
        ours = fit_one("experiment=mnist_fast", f"seed={seed}", "trainer.accelerator=cpu")
        rows.append((ours.train_seconds, ours.test["accuracy"], *course_recipe(seed, GOAL)))
        _print_row(seed, *rows[-1])
    _print_row("mean", *map(statistics.fmean, zip(*rows, strict=True)))


def _print_row(name: object, seconds: float, accuracy: float, peer_seconds: float, peer_accuracy: float) -> None:
    cells = f"{seconds:.2f} | {accuracy:.2%} | {peer_seconds:.0f} | {peer_accuracy:.2%} | {peer_seconds / seconds:.0f}"
    print(f"| {name} | {cells} |", flush=True)
