"""Train on Iris with backpropagation written by hand in NumPy, and plot the loss."""

import argparse
import math
from pathlib import Path

from mlplab.errors import UserError

WIDTHS, EPOCHS, BATCH_SIZE, RATE, MOMENTUM = (4, 16, 3), 200, 32, 0.01, 0.9


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("mlplab backprop", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("outputs/backprop.png"), help="default: %(default)s")
    output = parser.parse_args(arguments).output
    if output.suffix not in (".png", ".svg", ".pdf"):
        raise UserError(f"The plot cannot be written as {output.name}. End its name in .png, .svg or .pdf.")

    import numpy as np
    from matplotlib.figure import Figure
    from sklearn.datasets import load_iris
    from sklearn.model_selection import train_test_split

    from mlplab.by_hand import cross_entropy, forward, initial_layers, train

    x, y = load_iris(return_X_y=True)
    inputs, test_inputs, labels, test_labels = train_test_split(x, y, test_size=0.2, stratify=y, random_state=0)
    inputs, test_inputs = ((rows - inputs.mean(0)) / inputs.std(0) for rows in (inputs, test_inputs))

    random, steps = np.random.default_rng(0), math.ceil(len(inputs) / BATCH_SIZE)
    layers = initial_layers(WIDTHS, random)
    batches = (rows for _ in range(EPOCHS) for rows in np.array_split(random.permutation(len(inputs)), steps))
    losses = []
    for step, _ in enumerate(train(layers, ((inputs[rows], labels[rows]) for rows in batches), RATE, MOMENTUM), 1):
        if step % steps == 0:
            losses.append(cross_entropy(forward(layers, inputs)[-1], labels)[0])
    correct = (forward(layers, test_inputs)[-1].argmax(1) == test_labels).sum()

    figure = Figure((6, 3.5), dpi=150, layout="constrained")
    plot = figure.add_subplot(title="Iris, 4-16-3, trained by hand", xlabel="epoch", ylabel="training loss")
    plot.plot(range(1, EPOCHS + 1), losses)
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output)
    print(f"Training loss: {losses[0]:.4f} after epoch 1, {losses[-1]:.4f} after epoch {EPOCHS}")
    print(f"Test accuracy: {correct / len(test_labels):.4f} ({correct} of {len(test_labels)} flowers)\nPlot: {output}")
    return 0
