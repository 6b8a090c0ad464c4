import subprocess
import sys

import numpy as np
import PIL.Image
import torch
from harness import mlplab
from sklearn.datasets import load_iris
from torch.nn.functional import cross_entropy

from mlplab import by_hand
from mlplab.nn.mlp import MLP

FLOWERS, SPECIES = load_iris(return_X_y=True)
FLOWERS = (FLOWERS - FLOWERS.mean(0)) / FLOWERS.std(0)


def twins():
    torch.manual_seed(0)
    network = MLP(4, 3, [16, 8]).double()
    linears = [module for module in network.modules() if isinstance(module, torch.nn.Linear)]
    layers = [by_hand.Linear(own.weight.detach().numpy().T.copy(), own.bias.detach().numpy().copy()) for own in linears]
    return network, linears, layers


def test_gradients_match_autograd():
    network, linears, layers = twins()
    cross_entropy(network(torch.tensor(FLOWERS)), torch.tensor(SPECIES)).backward()
    activations = by_hand.forward(layers, FLOWERS)
    gradients = by_hand.backward(layers, activations, by_hand.cross_entropy(activations[-1], SPECIES)[1])
    for gradient, linear in zip(gradients, linears, strict=True):
        np.testing.assert_allclose(gradient.weights, linear.weight.grad.T, rtol=0, atol=1e-14)
        np.testing.assert_allclose(gradient.bias, linear.bias.grad, rtol=0, atol=1e-14)


def test_every_step_of_training_matches_torch():
    network, linears, layers = twins()
    optimizer, random = torch.optim.SGD(network.parameters(), 0.01, momentum=0.9), np.random.default_rng(0)
    order = [rows for _ in range(100) for rows in np.array_split(random.permutation(150), 5)]
    batches = [(FLOWERS[rows], SPECIES[rows]) for rows in order]
    for (inputs, labels), own_loss in zip(batches, by_hand.train(layers, batches, 0.01, 0.9), strict=True):
        loss = cross_entropy(network(torch.tensor(inputs)), torch.tensor(labels))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        assert abs(own_loss - loss.item()) < 1e-12
        for layer, linear in zip(layers, linears, strict=True):
            assert abs(layer.weights - linear.weight.detach().numpy().T).max() < 1e-12
            assert abs(layer.bias - linear.bias.detach().numpy()).max() < 1e-12
    assert own_loss < 0.2


def test_the_command_learns_iris_and_plots_without_torch(tmp_path):
    code = "import sys; from mlplab.commands.backprop import main; main([]); assert 'torch' not in sys.modules"
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert float(printed.stdout.partition("Test accuracy: ")[2].split()[0]) > 0.9
    assert PIL.Image.open(tmp_path / "outputs/backprop.png").width > 500


def test_an_unknown_picture_format_is_refused():
    mlplab("backprop", "-o", "loss.txt").refused(".png")
