import shutil

import numpy as np
import polars as pl
import pytest
import torch
from harness import mlplab, record, train
from houses import SMALL, houses, train_on
from shipping import customers
from sweeping import statuses

from mlplab import MLPClassifier, load

NEW = houses(1000, seed=5)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier") / "first"
    train_on(houses(3000, seed=0), "price", folder, *SMALL)
    return folder


def go_on(first, rows, folder, *overrides):
    rows.write_csv(path := folder.with_suffix(".csv"))
    settings = (f"init_from={first}", f"dataset.path={path}", f"hydra.run.dir={folder}", "report=false")
    return mlplab("train", *settings, *overrides)


def test_a_model_follows_new_rows_and_keeps_its_preprocessing(first, tmp_path):
    def dearer(rows):
        return rows.with_columns(pl.col("price") + 60_000)

    few = dearer(houses(80, seed=1)).with_columns(town=pl.col("town").replace("south", "east"), extra=1)
    said = go_on(first, few, tmp_path / "next").ok().out
    assert "new to the model count as unknown: town" in said and "extra" in said and "Warning" not in said
    old, new = (load(run).evaluate(dearer(NEW)).scores["rmse"] for run in (first, tmp_path / "next"))
    assert new < 0.7 * old
    for before, after in zip(*(load(run).model.members for run in (first, tmp_path / "next")), strict=True):
        torch.testing.assert_close(before.preprocessor.state_dict(), after.preprocessor.state_dict())


def test_a_run_outlives_the_one_that_it_started_from(first, tmp_path):
    copy = shutil.copytree(first, tmp_path / "copy")
    go_on(copy, houses(200, seed=1), tmp_path / "next", "trainer.max_epochs=2", "model.dropout=0.1").ok()
    moved = copy.rename(tmp_path / "moved")
    mlplab("report", tmp_path / "next").ok()
    mlplab("train", f"resume={tmp_path / 'next'}").refused("init_from")
    mlplab("train", f"resume={tmp_path / 'next'}", f"init_from={moved}", "trainer.max_epochs=3", "report=false").ok()
    assert record(tmp_path / "next")["epochs"] == 3


@pytest.mark.parametrize(("freeze", "changed"), [(1, {"hidden.2", "output"}), (-1, {"output"})])
def test_frozen_layers_keep_their_weights(tmp_path, freeze, changed):
    train(tmp_path / "a", "dataset=iris", "model.hidden=[8,8]", "trainer.max_epochs=3", "folds=2")
    result = train(tmp_path / "b", f"init_from={tmp_path / 'a'}", f"freeze={freeze}", "trainer.max_epochs=60")
    before, after = (load(tmp_path / name).model.members[1].network.state_dict() for name in "ab")
    assert {name.rpartition(".")[0] for name in before if not torch.equal(before[name], after[name])} == changed
    assert result["overlap"] is None


def test_test_rows_that_were_trained_on_are_named(first, tmp_path):
    brief = ("trainer.max_epochs=1", "report=false")
    more = pl.concat([houses(3000, seed=0), houses(500, seed=1)])
    said = go_on(first, more, tmp_path / "more", *brief).ok().out
    seen = set(pl.read_csv(first / "predictions.csv").filter(split="val")["row"])
    count = len(seen.intersection(pl.read_csv(tmp_path / "more" / "predictions.csv").filter(split="test")["row"]))
    assert f"{count} of the 700 test rows were training rows" in said
    assert "could have been" in go_on(first / "model", NEW, tmp_path / "blind", "dataset=table", *brief).ok().out
    assert "validation rows" in train(tmp_path / "folds", f"init_from={first}", "folds=4", *brief)["overlap"]
    assert train(tmp_path / "same", f"init_from={first}", *brief)["overlap"] is None


def test_another_loss_gets_a_new_last_layer_also_in_a_sweep(first, tmp_path):
    settings = (f"init_from={first}", "loss=quantile", "trainer.max_epochs=8", "seed=0,1")
    mlplab("train", "-m", *settings, f"hydra.sweep.dir={tmp_path}").ok()
    assert statuses(tmp_path) == ["finished"] * 2
    answers = load(tmp_path / "1").predict(NEW)
    assert NEW["price"].is_between(answers["quantile_0.1"], answers["quantile_0.9"]).mean() == pytest.approx(
        0.8, abs=0.1
    )


def test_what_does_not_fit_is_refused_by_name(first, tmp_path):
    go_on(first, NEW.drop("age"), tmp_path / "a").refused("age", "without init_from")
    go_on(first, NEW, tmp_path / "a", "model.hidden=5").refused("do not fit")
    go_on(first, NEW, tmp_path / "a", "freeze=2").refused("freeze=2")
    go_on(tmp_path / "absent", NEW, tmp_path / "a", "dataset=table").refused("init_from", "no saved model")
    mlplab("train", "dataset=iris", f"init_from={first}").refused("other inputs")
    go_on(first, NEW, tmp_path / "a", "budget=1").refused("Drop one")
    mlplab("train", "freeze=1").refused("init_from")
    rows = customers(100, seed=0)["age", "churn"]
    train_on(rows, "churn", tmp_path / "churn", "model=mlp", "folds=1", "trainer.max_epochs=1", "threshold=0.2")
    assert train(tmp_path / "b", f"init_from={tmp_path / 'churn'}", "trainer.max_epochs=1")["threshold"]["value"] == 0.2
    go_on(tmp_path / "churn", rows.with_columns(rows["churn"].scatter(3, "paused")), tmp_path / "a").refused("'paused'")
    assert not (tmp_path / "a").exists()


def test_warm_start_goes_on_from_the_last_fit():
    inputs = np.random.default_rng(0).normal(size=(1300, 8))
    labels = np.array(["a", "b", "c"])[inputs[:, :3].argmax(1)]
    model = MLPClassifier(32, max_epochs=20, folds=3, warm_start=True).fit(inputs[:1000], labels[:1000])
    with pytest.warns(UserWarning, match="earlier fit"):
        model.set_params(max_epochs=1).fit(inputs[1000:1030], labels[1000:1030])
    assert model.held_out_predictions_["true"].to_list() == labels[1000:1030].tolist()
    assert "probability_c" in model.held_out_predictions_.columns
    assert model.score(inputs[1030:], labels[1030:]) > 0.85
    with pytest.raises(ValueError, match="new classes"):
        model.fit(inputs[:20], ["d", "a"] * 10)
