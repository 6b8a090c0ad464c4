"""Networks that differ in one model: their weights, a budget, and the ensemble of a search."""

import os
import signal

import numpy as np
import polars as pl
import pytest
import torch
from harness import ROOT, Command, mlplab, record, train
from lightning.pytorch import Trainer
from sweeping import config, sweep

from mlplab import MLPClassifier, MLPModule, load
from mlplab.data import Table

CHURN = ROOT / "examples/tables/churn.csv"
TABLE = ("dataset=table", f"dataset.path={CHURN}", "dataset.target=Churn", "folds=3", "trainer.max_epochs=4")


def probabilities(run):
    return load(run).predict(CHURN)["probability_Yes"].to_numpy()


def test_the_network_that_cannot_learn_gets_little_weight_and_the_checkpoint_is_the_model(tmp_path):
    idle = "+model.networks.idle={rate:1e-9}"
    result = train(tmp_path, *TABLE, "model.hidden=16", "model.networks.encoded.hidden=[8,8]", idle, "report=true")
    networks = {own["name"]: own for own in result["networks"]}
    assert {name: own["settings"]["hidden"] for name, own in networks.items()} == {
        "plain": 16,
        "encoded": [8, 8],
        "idle": 16,
    }
    assert sum(own["weight"] for own in networks.values()) == pytest.approx(1)
    assert networks["idle"]["weight"] < 0.15
    assert "<td>encoded</td>" in (tmp_path / "report.html").read_text()

    module, data = MLPModule.load_from_checkpoint(tmp_path / "checkpoints" / "best.ckpt"), Table(CHURN, "Churn")
    values = torch.cat(Trainer(logger=False, accelerator="cpu").predict(module, datamodule=data))
    np.testing.assert_allclose(values[:, 1], probabilities(tmp_path)[data.test_rows], atol=1e-5)


def test_each_network_keeps_its_own_best_epoch(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 10))
    pl.from_numpy(x).with_columns(y=x[:, 0] + 2 * random.normal(size=300)).write_csv(tmp_path / "rows.csv")
    table = ("dataset=table", f"dataset.path={tmp_path / 'rows.csv'}", "dataset.target=y", "model.input_dropout=0")
    result = train(tmp_path / "run", *table, "folds=1", "model.networks.encoded.rate=0.02", "trainer.precision=32")
    (state,) = torch.load(tmp_path / "run/checkpoints/last.ckpt")["callbacks"]["BestWeights"]["states"]
    assert [own["loss"] for own in result["networks"]] == pytest.approx(state["network_losses"], rel=1e-4)


def test_a_stopped_budget_ends_with_what_it_has_and_its_config_repeats_it(tmp_path):
    run = tmp_path / "run"
    command = Command("train", *TABLE, "budget=30", "report=false", f"hydra.run.dir={run}")
    command.wait_until((run / "checkpoints" / "round_2.ckpt").exists)
    os.kill(command.pid, signal.SIGINT)
    assert "Round 1" in command.wait().ok().out
    rounds, expected = config(run)["rounds"], probabilities(run)
    assert (record(run)["status"], len(record(run)["networks"])) == ("finished", 2 + len(rounds))
    assert rounds

    mlplab("train", "--config-path", run, f"hydra.run.dir={tmp_path / 'again'}").ok()
    np.testing.assert_array_equal(probabilities(tmp_path / "again"), expected)
    mlplab("train", f"resume={run}", "report=true").ok()
    np.testing.assert_array_equal(probabilities(run), expected)
    mlplab("export", run, "-o", tmp_path / "model.onnx").ok()


def test_a_budget_too_short_for_the_first_fit_records_where_it_stopped(tmp_path):
    assert train(tmp_path / "run", *TABLE, "budget=0.0001")["epochs"] == 1
    mlplab("train", "--config-path", tmp_path / "run", f"hydra.run.dir={tmp_path / 'again'}").ok()
    np.testing.assert_array_equal(probabilities(tmp_path / "again"), probabilities(tmp_path / "run"))
    mlplab("train", f"resume={tmp_path / 'run'}", "trainer.max_epochs=5").ok()
    assert record(tmp_path / "run")["epochs"] == 5
    rows = pl.read_csv(CHURN).drop("Customer")
    assert MLPClassifier(budget=0.0001).fit(rows.drop("Churn"), rows["Churn"]).n_iter_ == 1


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (("dataset=iris", "budget=1"), "dataset=table"),
        ((*TABLE, "budget=0"), "minutes"),
        ((*TABLE, "budget=1", "trainer=ddp"), "one device"),
        (("-m", *TABLE, "budget=1", "seed=0,1"), "drop -m"),
        ((*TABLE, "model.networks.plain=null", "model.networks.encoded=null"), "no network"),
        ((*TABLE, "+model.networks.plain.hiden=3"), "hiden"),
    ],
)
def test_what_cannot_work_is_refused(overrides, words):
    mlplab("train", *overrides).refused(words)


@pytest.mark.parametrize("problem", [(*TABLE, "model.hidden=8"), ("dataset=digits", "trainer.max_epochs=4")])
def test_a_search_ends_in_an_ensemble_of_its_trials(tmp_path, problem):
    search = ("search=optuna", "search.trials=3", "search.ensemble=true", "optimizer.lr=interval(0.001,0.02)")
    assert "An ensemble of" in sweep(tmp_path, *problem, *search).ok().out
    whole, trials = record(tmp_path / "ensemble"), [record(tmp_path / str(number)) for number in range(3)]
    assert {own["name"].split()[1] for own in whole["networks"]} == {"0", "1", "2"}
    assert whole["val"]["loss"] < max(trial["val"]["loss"] for trial in trials)
    mlplab("report", tmp_path / "ensemble").ok()
    mlplab("compare", tmp_path).ok()
    mlplab("train", f"resume={tmp_path / 'ensemble'}").refused("Repeat the search")
    assert load(tmp_path / "ensemble").schema == load(tmp_path / "0").schema
