"""Every classic experiment and tuned recipe reaches its figure."""

import re
import statistics

import numpy as np
import pytest
import torch
from harness import mlplab, real_data, record, train

from mlplab.runs.saved_model import load_model


@pytest.mark.parametrize(
    ("overrides", "folder", "least"),
    [
        ("experiment=mnist_regularized", "MNIST", 0.982),
        ("experiment=mnist_basic", "MNIST", 0.973),
        ("experiment=mnist_deep", "MNIST", 0.973),
        ("experiment=mnist_fast", "MNIST", 0.985),
        ("dataset=mnist model.hidden=256", "MNIST", 0.983),
        ("dataset=fashion_mnist", "FashionMNIST", 0.895),
        ("dataset=banknote", "banknote", 0.99),
        ("dataset=digits", "", 0.98),
        ("dataset=iris", "", 0.93),
        ("dataset=xor", "", 0.99),
        ("experiment=xor", "", 0.99),
    ],
)
def test_accuracy(tmp_path, overrides, folder, least):
    if folder:
        real_data(folder)
    result = train(tmp_path, *overrides.split())
    assert result["test"]["accuracy"] >= least
    if "basic" in overrides:
        assert (result["parameters"], result["epochs"]) == (101_770, 10)


def test_banknote_finds_the_forgeries(tmp_path):
    real_data("banknote")
    result = train(tmp_path, "experiment=banknote")
    assert min(result["test"]["accuracy"], result["test"]["recall"]) >= 0.99
    assert result["epochs"] == 100


def test_iris_over_ten_splits(tmp_path):
    mlplab("train", "-m", "experiment=iris", "dataset.split_seed=range(10)", f"hydra.sweep.dir={tmp_path}").ok()
    assert statistics.mean(record(tmp_path / str(job))["test"]["accuracy"] for job in range(10)) >= 0.94


def test_no_line_separates_xor(tmp_path):
    assert train(tmp_path, "experiment=xor", "model.hidden=[]")["test"]["accuracy"] <= 0.8


def predicted_at_the_edge(folder):
    (folder / "row.csv").write_text("x1,x2,x3\n1,2,-1\n")
    return float(mlplab("predict", folder, folder / "row.csv").ok().out.split()[1])


@pytest.mark.parametrize(
    ("overrides", "within"),
    [("experiment=linear_fit", 0.05), ("experiment=linear_fit dataset.noise=0", 0.001), ("dataset=linear", 0.05)],
)
def test_a_linear_model_prints_its_expression(tmp_path, overrides, within):
    printed = mlplab("train", *overrides.split(), "report=false", f"hydra.run.dir={tmp_path}").ok().out
    weights = re.search(r"y = (\S+) \* x1 \+ (\S+) \* x2 - (\S+) \* x3", printed).groups()
    assert list(map(float, weights)) == pytest.approx([1, 2, 1], abs=within)
    assert predicted_at_the_edge(tmp_path) == pytest.approx(6, abs=0.15)


def test_a_hidden_layer_learns_the_line_too(tmp_path):
    train(tmp_path, "experiment=linear_mlp")
    rows = np.random.default_rng(1).standard_normal((1000, 3))
    predictions = load_model(tmp_path).model(torch.from_numpy(rows)).detach().numpy()[:, 0]
    assert np.linalg.lstsq(np.c_[rows, np.ones(1000)], predictions)[0][:3] == pytest.approx([1, 2, -1], abs=0.15)
    assert predicted_at_the_edge(tmp_path) == pytest.approx(6, abs=1)
