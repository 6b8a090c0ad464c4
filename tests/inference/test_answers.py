"""Intervals, explanations and drift, through each way in."""

import io
import itertools
import json
import math
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch
from fastapi.testclient import TestClient
from harness import mlplab
from houses import SMALL, houses, train_on
from lightning.pytorch import Trainer
from shipping import customers

from mlplab import MLPModule, MLPRegressor, UserError, load
from mlplab.data import Linear
from mlplab.inference.drift import DriftCounter
from mlplab.inference.server import create_app
from mlplab.inference.shapley import background_size
from mlplab.nn.column_summary import ColumnSummary
from mlplab.tables.schema import Column, Schema

FORMAT_1 = Path(__file__).parent.parent / "runs" / "format_1"
NEW = houses(4000, seed=1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("houses") / "run"
    train_on(houses(4000, seed=0), "price", folder, *SMALL, "report=true")
    NEW.write_csv(folder.with_name("new.csv"))
    return folder


def predicted(run, *options):
    return pl.read_csv(io.StringIO(mlplab("predict", run, run.with_name("new.csv"), *options).ok().out))


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_their_level_among_easy_and_hard_rows(run, level):
    answers = predicted(run, "--interval", level, "--keep", "area,price").sort("area")
    assert answers.columns == ["area", "price", "prediction", "lower", "upper"]
    inside = answers["price"].is_between(answers["lower"], answers["upper"])
    assert inside.mean() == pytest.approx(level, abs=0.03)
    assert [inside[:800].mean(), inside[-800:].mean()] == pytest.approx([level] * 2, abs=0.07)
    widths = answers["upper"] - answers["lower"]
    assert widths[-800:].mean() > 2.5 * widths[:800].mean()  # the noise is 3.9 times as large
    assert answers["prediction"].is_between(answers["lower"], answers["upper"]).all()


def test_onnx_the_server_and_python_give_the_commands_interval(run, tmp_path):
    rows, expected = NEW[:20].drop("price"), predicted(run, "--interval", 0.8)[:20].to_numpy()
    assert load(run).predict(rows, interval=0.8).to_numpy() == pytest.approx(expected, rel=1e-5)

    mlplab("export", run, "--interval", 0.8, "-o", tmp_path / "model.onnx").ok()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    outputs = session.run(["prediction", "lower", "upper"], {cells.name: cells.to_numpy() for cells in rows})
    assert np.stack(outputs, 1) == pytest.approx(expected, rel=1e-4)

    client = TestClient(create_app(load(run)))
    served = client.post("/predict?interval=0.8", json={"rows": rows.to_dicts()}).json()["predictions"]
    assert pl.DataFrame(served).to_numpy() == pytest.approx(expected, rel=1e-5)
    uploaded = client.post("/predict/file?interval=0.8&explain=true", files={"file": ("a.csv", rows.write_csv())})
    assert pl.read_csv(uploaded.content)["prediction", "lower", "upper"].to_numpy() == pytest.approx(expected, rel=1e-5)
    assert client.post("/predict?interval=90", json={"rows": rows.to_dicts()}).status_code == 422
    assert client.post("/predict/file?explain=true", files={"file": ("a.csv", NEW.write_csv())}).status_code == 413


def test_the_report_shows_coverage_and_effects(run):
    page = (run / "report.html").read_text()
    assert "highest fifth" in page and 'alt="effects"' in page and "input gradients" not in page


def test_effects_add_up_and_follow_the_truth(run):
    answers = load(run).predict(NEW[:200], explain=True)
    assert answers.columns == ["prediction", "baseline", *(f"effect_{name}" for name in NEW.columns[:-1])]
    assert answers.drop("prediction").sum_horizontal().to_numpy() == pytest.approx(answers["prediction"], rel=1e-6)
    assert answers["baseline"][0] == pytest.approx(NEW["price"].mean(), rel=0.03)
    for name, slope in (("area", 150), ("age", -1000)):
        assert np.polyfit(NEW[name][:200], answers[f"effect_{name}"], 1)[0] == pytest.approx(slope, rel=0.12)
    assert answers["effect_luck"].abs().mean() < 0.15 * answers["effect_age"].abs().mean()
    alone = load(run).predict(NEW[7], explain=True)
    assert alone.to_numpy() == pytest.approx(answers[7].to_numpy(), abs=1)
    assert load(run).predict(NEW[:0], explain=True, interval=0.9).shape == (0, 9)


def test_effects_are_near_the_exact_shapley_values(runs):
    predictor, raw = load(runs["iris"]), np.array([[5.1, 3.5, 1.4, 0.2], [6.5, 3.0, 5.5, 2.0], [5.9, 2.8, 4.2, 1.3]])
    background = predictor.model.summary.background(background_size(4))
    found = predictor.predict(raw, explain=True).select("^effect_.*$").to_numpy()
    for row, effects in zip(raw, found, strict=True):
        label, exact = predictor.values(row[None]).argmax(), np.zeros(4)

        def worth(columns, row=row, label=label):
            share = predictor.values(np.where(np.isin(range(4), columns), row, background))[:, label]
            return np.log(share / (1 - share)).mean()

        for order in itertools.permutations(range(4)):
            exact[list(order)] += np.diff([worth(order[:size]) for size in range(5)]) / math.factorial(4)
        assert effects == pytest.approx(exact, abs=0.05 * np.abs(exact).max())


@pytest.mark.parametrize("name", ["binary", "markup", "multilabel", "outputs"])
def test_effects_add_up_for_every_task(runs, name):
    predictor = load(runs[name])
    answers, targets = predictor.predict(customers(12, seed=3), explain=True), predictor.schema.targets
    for target in targets:
        own = f"_{target.name}" if len(targets) > 1 else ""
        total = answers[[f"baseline{own}", *(f"effect{own}_{column}" for column in predictor.columns)]].sum_horizontal()
        if not target.categories:
            assert total.to_numpy() == pytest.approx(answers[f"prediction{own}"], rel=1e-6)
            continue
        shares = answers.select("^probability_.*$")
        share = (
            shares.max_horizontal() if name == "markup" else shares[f"probability{own}" if own else shares.columns[1]]
        )
        assert total.to_numpy() == pytest.approx((share / (1 - share)).log(), abs=1e-4)


def test_drift_names_converted_areas_and_no_fresh_sample(run, tmp_path):
    NEW[:60].with_columns(pl.col("area") * 0.0929).write_csv(tmp_path / "metric.csv")
    NEW[:60].with_columns(pl.col("area") * 0.0929).drop("price").write_csv(tmp_path / "unlabelled.csv")
    assert "area: 100% of the rows are at most" in mlplab("evaluate", run, tmp_path / "metric.csv").ok().out
    found = json.loads(mlplab("drift", run, tmp_path / "unlabelled.csv", "--json").ok().out)
    assert [moved["column"] for moved in found["moved"]] == ["area"]
    served = TestClient(create_app(load(run))).post("/drift", files={"file": (tmp_path / "metric.csv").open("rb")})
    assert served.json() == found
    assert "No column has moved" in mlplab("drift", run, run.with_name("new.csv")).ok().out

    predictor = load(run)
    assert not any(predictor.drift(houses(size, seed)).moved for size in (1, 5, 30, 300) for seed in range(2, 12))
    changed = NEW.with_columns(
        town=pl.col("town").replace("south", "east"), age=pl.when(pl.col("luck") < 1).then("age")
    )
    assert {moved.column for moved in predictor.drift(changed).moved} == {"town", "age"}


def test_among_many_categories_a_fresh_sample_is_no_drift_and_any_single_one_is():
    old, new = np.random.default_rng(0).integers(0, 3000, (2, 4000))
    known = np.flatnonzero(np.bincount(old) >= 2)
    codes = [np.where(np.isin(own, known), known.searchsorted(own), len(known))[:, None] * 1.0 for own in (old, new)]
    summary = ColumnSummary(Schema((Column("shop", "category", tuple(map(str, known))),), ()))
    summary.fit(codes[0], np.arange(4000))
    (counter := DriftCounter(summary)).add(codes[1])
    assert not counter.drift().moved
    for code in (0, 40, len(known) - 1):
        (counter := DriftCounter(summary)).add(np.full((30, 1), code * 1.0))
        assert counter.drift().moved


def test_the_saved_model_holds_no_training_row(run):
    summary, rows = load(run).model.summary, houses(4000, seed=0)
    assert not set(map(tuple, summary.background(32)[:, [0, 1, 4]])) & set(rows["area", "age", "luck"].iter_rows())
    assert (summary.points[[0, 1, 4]].diff() >= 0).all()  # sorted, each on its own


def test_what_a_model_cannot_answer_is_refused_with_the_cure(run, runs, tmp_path):
    new, old = run.with_name("new.csv"), FORMAT_1 / "plain"
    for level in (0, 1, 90, "nan"):
        mlplab("predict", run, new, "--interval", level).refused("between 0 and 1")
    mlplab("predict", run, new, "--interval", 0.9999).refused("held-out rows", "lower level")
    mlplab("predict", runs["iris"], old / "rows.csv", "--interval", 0.9).refused("probabilities")
    mlplab("predict", old, old / "rows.csv", "--explain").refused("resume=RUN")
    mlplab("drift", old, old / "rows.csv").refused("resume=RUN")
    train_on(
        NEW[:100], "price", tmp_path / "blind", "model=mlp", "folds=1", "dataset.val_size=0", "trainer.max_epochs=1"
    )
    with pytest.raises(UserError, match="val_size"):
        load(tmp_path / "blind").predict(NEW, interval=0.9)


def test_the_regressor_answers_too():
    rows = houses(1500, seed=0)
    model = MLPRegressor(16, max_epochs=10, folds=3).fit(rows.drop("price"), rows["price"])
    lower, upper = model.predict_interval(NEW.drop("price"), 0.8)
    assert NEW["price"].is_between(pl.Series(lower), pl.Series(upper)).mean() == pytest.approx(0.8, abs=0.04)
    few = NEW[:9].drop("price")
    assert model.explain(few).sum_horizontal().to_numpy() == pytest.approx(model.predict(few), rel=1e-6)
    assert [moved.column for moved in model.drift(NEW.drop("price").with_columns(pl.col("age") * 12)).moved] == ["age"]
    assert model.held_out_predictions_["true"].to_list() == rows["price"].to_list()


def test_a_module_from_a_stock_trainer_saves_its_intervals(tmp_path):
    data = Linear(size=2000)
    module = MLPModule(data.schema, seed=0)
    Trainer(max_epochs=3, logger=False, enable_checkpointing=False, enable_progress_bar=False).fit(module, data)
    module.save_model(tmp_path)
    answers = load(tmp_path).predict(data.rows.inputs[data.test_rows].numpy(), interval=0.9)
    truth = pl.Series(data.rows.targets[torch.from_numpy(data.test_rows), 0].numpy())
    assert truth.is_between(answers["lower"], answers["upper"]).mean() == pytest.approx(0.9, abs=0.06)
