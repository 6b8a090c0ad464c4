"""Collected only where there is a CUDA device."""

import pytest
import torch
from harness import ROOT, mlplab, record, train
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from weights import assert_same_weights, checkpoint

from mlplab import FastMLPModule, MLPModule
from mlplab.data import Digits, Linear
from mlplab.runs.saved_model import load_model

CUDA = ("trainer.accelerator=cuda", "dataset.batch_size=16", "trainer.max_epochs=4")  # enough steps to be traced


@pytest.mark.parametrize(
    "recipe",
    [
        (),
        ("model.dropout=0.2", "augment=elastic"),
        ("optimizer=sgd", "scheduler=step", "scheduler.step_size=1", "model.norm=layer"),
        ("folds=3",),
        ("trainer.gradient_clip_val=0.1",),
        ("folds=2", "trainer.gradient_clip_val=0.1"),
        ("+callbacks.swa={_target_:lightning.pytorch.callbacks.StochasticWeightAveraging,swa_lrs:0.001}",),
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


@pytest.mark.parametrize("precision", ["16-mixed", "bf16-mixed"])
@pytest.mark.parametrize("folds", [1, 2])
def test_clipping_in_mixed_precision_sees_true_gradients(tmp_path, precision, folds):
    recipe = ("optimizer=sgd", "scheduler=none", "optimizer.momentum=1e-6", "trainer.gradient_clip_val=0.01")
    train(tmp_path, *CUDA, *recipe, f"folds={folds}", f"trainer.precision={precision}")
    steps = [state["momentum_buffer"] for state in checkpoint(tmp_path)["optimizer_states"][0]["state"].values()]
    norms = torch.cat([step.reshape(folds, -1) for step in steps], 1).norm(dim=1)
    assert norms.tolist() == pytest.approx([0.01] * folds, rel=1e-2)


@pytest.mark.parametrize("kind", [MLPModule, FastMLPModule])
@pytest.mark.parametrize(("make_data", "folds", "score"), [(Digits, 1, "test/accuracy"), (Linear, 2, "test/r2")])
def test_a_stock_trainer_works_on_the_card(tmp_path, kind, make_data, folds, score):
    data, best = make_data(batch_size=8), ModelCheckpoint(tmp_path, monitor="val/loss")
    trainer = Trainer(accelerator="cuda", devices=1, max_epochs=20, logger=False, callbacks=best)
    trainer.fit(module := kind(data.schema, folds=folds, seed=0), data)
    assert getattr(module, "fallback_reason", None) is None
    loaded = MLPModule.load_from_checkpoint(best.best_model_path)
    assert trainer.test(loaded, data)[0][score] > 0.9
    loaded.save_model(tmp_path / "model")
    expected = load_model(tmp_path / "model").model(data.rows.inputs[data.test_rows])
    torch.testing.assert_close(torch.cat(trainer.predict(loaded, data)), expected, atol=1e-4, rtol=0)


def test_a_table_ensemble_and_its_budget_train_on_the_card(tmp_path):
    table = ("dataset=table", f"dataset.path={ROOT / 'examples/tables/churn.csv'}", "dataset.target=Churn", *CUDA)
    assert train(tmp_path / "graph", *table)["execution"]["route"] == "fast"
    train(tmp_path / "replay", *table, "speed.cuda_graph=false")
    assert_same_weights(tmp_path / "graph", tmp_path / "replay")
    rounds = "rounds=[{seed:1,epochs:4,model:{hidden:[32]},optimizer:{}}]"
    result = train(tmp_path / "budget", *table, rounds)
    assert len(result["networks"]) == 3
    assert result["test"]["auroc"] > 0.7
