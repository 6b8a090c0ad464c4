"""Cross-validation as one stack, and one run on several processes."""

import numpy as np
import pytest
import torch
from building import data_of
from harness import mlplab, record, train
from outside_parts import HERE, Balanced, loss, network
from sklearn import metrics
from weights import assert_same_weights, checkpoint

from mlplab.runs.saved_model import load_model


@torch.no_grad()
def test_folds_are_scored_out_of_fold_and_saved_as_one_model(tmp_path):
    result = train(tmp_path, "dataset=iris", "folds=7", "trainer.max_epochs=3", "calibrate=false")
    model, data = load_model(tmp_path).model, data_of("dataset=iris")
    inputs, labels, splits = data.rows.inputs, data.rows.targets[:, 0], data.splits(7)
    assert sorted([*np.concatenate([split.val for split in splits]), *data.test_rows]) == list(range(150))

    losses = []
    for member, split in zip(model.members, splits, strict=True):
        torch.testing.assert_close(member.preprocessor.mean, inputs[split.train].mean(0))
        losses.append(metrics.log_loss(labels[split.val], member(inputs[split.val])))
    assert result["val"]["log_loss"] == pytest.approx(np.mean(losses))
    assert result["val_spread"]["log_loss"] == pytest.approx(np.std(losses, ddof=1))
    tracked = [state["best_score"] for state in checkpoint(tmp_path)["callbacks"]["BestWeights"]["states"]]
    assert tracked == pytest.approx(losses, rel=1e-4)  # the folds are uneven, and padding must not count

    mean = np.mean([member(inputs[data.test_rows]).numpy() for member in model.members], 0)
    assert result["test"]["log_loss"] == pytest.approx(metrics.log_loss(labels[data.test_rows], mean))


@pytest.mark.parametrize("norm", ["batch", "layer"])
def test_a_stack_trains_in_mixed_precision(tmp_path, norm):
    overrides = ("folds=2", f"model.norm={norm}", "model.hidden=64", "trainer.precision=bf16", "trainer.max_epochs=10")
    assert train(tmp_path, *overrides)["test"]["accuracy"] > 0.9


def test_members_that_vmap_cannot_run_take_turns_to_the_same_weights(tmp_path):
    for name, route in (("Centred", "fast"), ("Recentred", "standard")):
        overrides = ("dataset=iris", "folds=3", "trainer.max_epochs=3", "optimizer=sgd", *network(name))
        assert train(tmp_path / name, *overrides, env=HERE)["execution"]["route"] == route
    assert_same_weights(tmp_path / "Centred", tmp_path / "Recentred", tolerance=1e-5)


@torch.no_grad()
def test_each_member_has_the_loss_that_was_prepared_on_its_own_rows(tmp_path):
    overrides = ("dataset=iris", "dataset.test_size=130", "folds=3", "trainer.max_epochs=2")
    train(tmp_path, *overrides, *loss("Balanced"), env=HERE)
    data, states = data_of(*overrides), checkpoint(tmp_path)["callbacks"]["BestWeights"]["states"]
    inputs, labels, own = data.rows.inputs, data.rows.targets[:, 0].long(), Balanced()
    for member, split, state in zip(load_model(tmp_path).model.members, data.splits(3), states, strict=True):
        own.prepare(labels[split.train])
        expected = own(member.outputs(inputs[split.val]), labels[split.val]).item()
        assert state["best_score"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("folds", [1, 2])
def test_a_loss_that_learns_is_scored_as_it_was_in_the_best_epoch(tmp_path, folds):
    overrides = ("dataset=iris", f"folds={folds}", "scheduler=none", "optimizer.lr=0.3", "trainer.max_epochs=12")
    result = train(tmp_path, *overrides, *loss("Tempered"), env=HERE)
    assert min(result["best_epochs"]) < result["epochs"]
    saved = checkpoint(tmp_path)
    assert all(value.all() for name, value in saved["state_dict"].items() if name.endswith("sharpness"))
    tracked = [state["best_score"] for state in saved["callbacks"]["BestWeights"]["states"]]
    assert result["val"]["loss"] == pytest.approx(np.mean(tracked), rel=1e-4)


@torch.no_grad()
def test_two_processes_make_one_run(tmp_path):
    overrides = ("dataset=xor", "dataset.size=333", "optimizer=sgd", "trainer.max_epochs=3", "report=false")
    shown = mlplab("train", *overrides, "trainer=ddp", "dataset.batch_size=10", cwd=tmp_path).ok()
    assert shown.err == ""
    (folder,) = (tmp_path / "outputs").iterdir()

    data = data_of(*overrides)
    assert len(data.test_rows) % 2  # padding for two processes would count a row twice
    probabilities = load_model(folder).model(data.rows.inputs[data.test_rows])
    expected = metrics.log_loss(data.rows.targets[data.test_rows], probabilities)
    assert record(folder)["test"]["log_loss"] == pytest.approx(expected)

    train(tmp_path / "alone", *overrides, "dataset.batch_size=20")
    assert_same_weights(folder, tmp_path / "alone", tolerance=1e-5)
