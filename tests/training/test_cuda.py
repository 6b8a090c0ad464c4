"""Collected only where there is a CUDA device."""

import pytest
from harness import mlplab, record, train
from weights import assert_same_weights

CUDA = ("trainer.accelerator=cuda", "dataset.batch_size=16", "trainer.max_epochs=4")  # enough steps to be traced


@pytest.mark.parametrize(
    "recipe",
    [
        (),
        ("model.dropout=0.2", "augment=elastic"),
        ("optimizer=sgd", "scheduler=step", "scheduler.step_size=1", "model.norm=layer"),
        ("folds=3",),
        ("dataset=linear", "dataset.size=1000", "model.hidden=8"),
    ],
)
def test_the_graph_gives_the_weights_of_the_standard_loop(tmp_path, recipe):
    recipe = ("model.activation=tanh", *recipe)  # a ReLU's kink would amplify the rate's last bit
    assert train(tmp_path / "graph", *CUDA, *recipe)["execution"]["route"] == "fast"
    train(tmp_path / "replay", *CUDA, *recipe, "speed.cuda_graph=false")
    train(tmp_path / "standard", *CUDA, *recipe, "speed.fast=false")
    assert_same_weights(tmp_path / "graph", tmp_path / "replay")
    assert_same_weights(tmp_path / "graph", tmp_path / "standard", tolerance=1e-3)  # the card holds the rate in float32


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_resuming_is_exact(tmp_path, precision):
    recipe = (*CUDA, "scheduler=none", "model.dropout=0.2", "augment=noise", f"trainer.precision={precision}")
    train(tmp_path / "whole", *recipe)
    train(tmp_path / "broken", *recipe, "trainer.max_epochs=2")
    mlplab("train", f"resume={tmp_path / 'broken'}", "trainer.max_epochs=4").ok()
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")
    assert record(tmp_path / "broken")["test"]["accuracy"] > 0.85


def test_the_card_is_used_only_where_it_gains(tmp_path):
    assert train(tmp_path / "small", "dataset=iris", "trainer.max_epochs=1")["execution"]["accelerator"] == "cpu"
    large = train(tmp_path / "large", "model.hidden=[1024,1024]", "trainer.max_epochs=1")
    assert large["execution"]["accelerator"] == "cuda"


def test_a_sweep_runs_as_a_stack_on_the_card(tmp_path):
    recipe = (*CUDA, "optimizer=sgd", "model.activation=tanh")
    mlplab("train", "-m", *recipe, "seed=0,1,2", "optimizer.lr=0.003,0.01", f"hydra.sweep.dir={tmp_path}/sweep").ok()
    execution = record(tmp_path / "sweep" / "0")["execution"]
    assert execution["accelerator"] == "cuda"
    assert execution["runs_in_stack"] > 1
    train(tmp_path / "alone", *recipe, "optimizer.lr=0.003")
    assert_same_weights(tmp_path / "sweep" / "0", tmp_path / "alone", tolerance=1e-3)
