"""Each finding fires on a run built to have its fault, and not on healthy ones."""

import shlex

import numpy as np
import polars as pl
import pytest
import torch
from harness import real_data, train

from mlplab.analysis.alarms import alarms
from mlplab.analysis.findings import findings
from mlplab.analysis.importance import importance
from mlplab.analysis.layers import probe
from mlplab.analysis.trained_run import TrainedRun
from mlplab.runs.folder import RunFolder

PLAIN = "dataset=digits model=mlp scheduler=none"
FAULTS = {
    "Overfitting": "dataset=linear dataset.noise=2.5 model=mlp model.hidden=[128,128] callbacks=none",
    "Underfitting": "dataset=xor model.hidden=[]",
    "Stopped while still improving": "dataset=digits model=mlp optimizer.lr=0.001 scheduler=none trainer.max_epochs=3",
    "Dead units": f"{PLAIN} optimizer=adam optimizer.lr=0.1 trainer.max_epochs=6",
    "Vanishing gradients": f"{PLAIN} model.hidden=[16,16,16,16,16,16,16,16] model.activation=sigmoid optimizer=sgd "
    "trainer.max_epochs=5",
    "Exploding gradients": f"{PLAIN} optimizer=adam optimizer.lr=0.4 trainer.max_epochs=4",
    "No better than a constant": "dataset=xor model.hidden=[]",
}


@torch.no_grad()
def found(folder, *overrides):
    train(folder, *overrides)
    study = TrainedRun.of(RunFolder(folder))
    layers = probe(study.model.members[0].network, study.loss, *study.batch)
    listed = *alarms(study.result, study.config), *findings(study, layers, importance(study).ranking)
    return {finding.name: finding for finding in listed}


def as_typed(finding):
    assert finding.overrides
    return shlex.split(" ".join(finding.overrides))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_and_its_override_cures_it(name, tmp_path):
    faulty = FAULTS[name].split()
    cure = as_typed(found(tmp_path / "faulty", *faulty)[name])
    afterwards = found(tmp_path / "cured", *faulty, *cure)
    if name in ("Overfitting", "Stopped while still improving"):  # matters of degree: one step must help
        before, after = (RunFolder(tmp_path / run).read_result().val["loss"] for run in ("faulty", "cured"))
        assert after < 0.9 * before
    else:
        assert name not in afterwards


@torch.no_grad()
def test_a_high_dropout_is_never_lowered_against_overfitting(tmp_path):
    train(tmp_path, *FAULTS["Overfitting"].split())
    study = TrainedRun.of(RunFolder(tmp_path))
    study.config.model.dropout = 0.7  # a run with so much would take long to overfit
    (finding,) = (own for own in findings(study, [], np.arange(3)) if own.name == "Overfitting")
    assert as_typed(finding) == ["model.hidden=[64,64]"]


@pytest.mark.parametrize(
    "healthy",
    [
        "dataset=digits",
        "dataset=iris",
        "experiment=iris",
        "experiment=xor",
        "experiment=linear_mlp",
        "dataset=linear dataset.noise=2 dataset.size=400 trainer.max_epochs=20",  # noise is not underfitting
    ],
)
def test_healthy_runs_have_no_findings(healthy, tmp_path):
    assert found(tmp_path, *healthy.split()) == {}


def test_a_real_table_has_no_findings(tmp_path):
    table = "dataset=table", f"dataset.path={real_data('tables', 'titanic.csv')}", "dataset.target=Survived"
    assert found(tmp_path, *table, "folds=3") == {}


def test_pure_noise_is_no_better_than_a_constant(tmp_path):
    noise = "dataset=linear dataset.coefficients=[0,0] dataset.noise=1 trainer.max_epochs=20"
    assert list(found(tmp_path, *noise.split())) == ["Worse than a constant", "No better than a constant"]


def test_class_weights_are_not_taken_for_failure(tmp_path):
    table = "dataset=table", f"dataset.path={real_data('tables', 'mammography.csv')}", "dataset.target=-1"
    weighted = "model=mlp", "folds=1", "loss=bce", "loss.positive_weight=balanced", "trainer.max_epochs=10"
    failures = {"Worse than a constant", "No better than a constant", "Underfitting"}
    assert not failures & found(tmp_path, *table, *weighted).keys()


@pytest.mark.parametrize("classes", [True, False])
def test_a_leaking_column_is_named_and_can_be_dropped(classes, tmp_path):
    random, name = np.random.default_rng(0), "paid, in € (it's final)"
    x = random.normal(size=(500, 3))
    target = x[:, 0] + 0.5 * random.normal(size=500)
    leak = np.where(target > 0, random.choice(["a", "c"], 500), "b") if classes else np.exp(target)
    columns = {"x": x[:, 0], "z": x[:, 1], "spare": x[:, 2], name: leak, "y": target > 0 if classes else target}
    pl.DataFrame(columns).write_csv(tmp_path / "rows.csv")
    table = "dataset=table", f"dataset.path={tmp_path}/rows.csv", "dataset.target=y", "dataset.drop=spare"
    quick = *table, "model=mlp", "folds=1", "trainer.max_epochs=5"

    finding = found(tmp_path / "leaky", *quick)["A column gives the target away"]
    assert name in finding.evidence
    assert finding.name not in found(tmp_path / "mended", *quick, *as_typed(finding))
    assert RunFolder(tmp_path / "mended").read_settings()["dataset"]["drop"] == ["spare", name]
