"""Row weights, exposures, losses for counts and quantiles, and the held-out predictions."""

import io
import json

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch
from harness import mlplab
from houses import SMALL, houses, policies, train_on
from shipping import customers
from sklearn import metrics as reference
from weights import assert_same_weights

from mlplab import MLPClassifier, MLPModule, load
from mlplab.inference.calibration import fit_temperature
from mlplab.inference.threshold import Aim, choose
from mlplab.nn.loss_wrappers import Weighted, join_weights
from mlplab.nn.losses import BinaryCrossEntropy, CrossEntropy, Focal
from mlplab.tables.notation import Notation
from mlplab.tables.targets import infer_targets

BRIEF = ("model.hidden=8", "trainer.max_epochs=3", "folds=3")


def weighted_customers(count, seed):
    return customers(count, seed).with_columns(w=np.random.default_rng(seed).lognormal(0, 1, count).round(3))


def held_out(run, split):
    return pl.read_csv(run / "predictions.csv", infer_schema_length=None).filter(split=split)


def reference_scores(rows, task):
    truth, said, weights = rows["true"], rows["prediction"], {"sample_weight": rows["weight"]}
    if task == "regression":
        functions = {"rmse": "root_mean_squared_error", "mae": "mean_absolute_error", "r2": "r2_score"}
        return {name: getattr(reference, own)(truth, said, **weights) for name, own in functions.items()}
    shares = rows.select("^probability_.*$")
    labels = [name.removeprefix("probability_") for name in shares.columns]
    ideal, shares = truth.to_numpy()[:, None] == np.array(labels), shares.to_numpy()
    ranked = slice(1, 2) if task == "binary" else slice(None)
    averaged = {"pos_label": labels[1]} if task == "binary" else {"average": "macro"}
    return {
        "accuracy": reference.accuracy_score(truth, said, **weights),
        **{
            name: getattr(reference, f"{name}_score")(truth, said, zero_division=0, **averaged, **weights)
            for name in ("precision", "recall", "f1")
        },
        "auroc": reference.roc_auc_score(ideal[:, ranked], shares[:, ranked], **weights),
        "average_precision": reference.average_precision_score(ideal[:, ranked], shares[:, ranked], **weights),
        "log_loss": reference.log_loss(ideal, shares, **weights),
    }


@pytest.mark.filterwarnings("ignore:The y_pr")
@pytest.mark.parametrize(("target", "task"), [("churn", "binary"), ("level", "multiclass"), ("spend", "regression")])
def test_weighted_scores_are_scikit_learns(tmp_path, target, task):
    rows = weighted_customers(500, 0).with_columns(level=pl.col("tier").replace({"=SUM(A1)": "low", "-1": "mid"}))
    rows, run = rows.select("age", "plan", "w", target), tmp_path / "run"
    result = train_on(rows, target, run, "dataset.weight=w", *BRIEF, "report=true")
    assert result["execution"]["route"] == "fast" and "Rows are weighted by w" in (run / "report.html").read_text()
    tested = held_out(run, "test")
    assert tested["weight"].to_list() == rows["w"][tested["row"]].to_list()
    expected = reference_scores(tested, task)
    assert {name: result["test"][name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert load(run).evaluate(rows[tested["row"]]).scores == pytest.approx(expected, rel=1e-4)
    by_fold = pl.DataFrame([reference_scores(own, task) for own in held_out(run, "val").partition_by("fold")])
    assert {name: result["val"][name] for name in expected} == pytest.approx(
        by_fold.mean().row(0, named=True), rel=1e-4
    )
    assert "w" not in load(run).columns
    assert MLPModule.load_from_checkpoint(run / "checkpoints" / "best.ckpt").is_weighted


def test_weights_decide_what_is_learned_on_either_route(tmp_path):
    random = np.random.default_rng(0)
    x, trusted = random.normal(size=1200), random.random(1200) < 0.5
    rows = pl.DataFrame({"x": x, "w": np.where(trusted, 9, 1), "y": np.where(trusted, x, -x)})
    plain = ("dataset.weight=w", "model=mlp", "model.hidden=16", "folds=2", "trainer.max_epochs=12")
    train_on(rows, "y", tmp_path / "fast", *plain, "dataset.batch_size=32")
    assert load(tmp_path / "fast").predict({"x": [-1, 1]})["prediction"].to_list() == pytest.approx(
        [-0.8, 0.8], abs=0.12
    )
    train_on(rows, "y", tmp_path / "standard", *plain, "dataset.batch_size=32", "speed.fast=false")
    assert_same_weights(tmp_path / "fast", tmp_path / "standard", tolerance=1e-4)


@pytest.mark.parametrize(
    "loss", [CrossEntropy(3), CrossEntropy(3, 0.1), Focal(), BinaryCrossEntropy(3, 2), torch.nn.HuberLoss()]
)
def test_a_whole_weight_counts_as_so_many_rows_in_the_loss(loss):
    random, are_codes = torch.Generator().manual_seed(0), isinstance(loss, CrossEntropy | Focal)
    outputs, weights = torch.randn(40, 3, generator=random), torch.randint(4, (40,), generator=random)
    targets = torch.randint(3, (40,), generator=random) if are_codes else torch.rand(40, 3, generator=random)
    repeated = loss(outputs.repeat_interleave(weights, 0), targets.repeat_interleave(weights, 0))
    weighted = Weighted(loss, are_codes)(outputs, join_weights(targets, weights.double()))
    torch.testing.assert_close(weighted, repeated)


def test_a_whole_weight_counts_as_so_many_rows_in_the_threshold_and_the_temperature():
    random = np.random.default_rng(0)
    logits, weights = random.normal(0, 3, 900), random.integers(1, 5, 900)
    positive = random.random(900) < 1 / (1 + np.exp(-logits / np.where(weights > 2, 2, 1)))
    shares = 1 / (1 + np.exp(-logits))
    for aim in (Aim(f1=True), Aim(recall=0.9), Aim(costs=(5, 1))):
        ours, repeated = (
            choose(aim, shares, positive, "", weights),
            choose(aim, shares.repeat(weights), positive.repeat(weights), ""),
        )
        assert (ours.value, ours.table) == (repeated.value, repeated.table)
    once, often = (
        [torch.tensor(own.repeat(times) * 1.0)[:, None] for own in (logits, positive)] for times in (1, weights)
    )
    assert fit_temperature(*once, torch.tensor(weights)) == pytest.approx(fit_temperature(*often), rel=1e-2)


def test_bad_weights_are_refused_and_rows_without_weight_are_left_out(tmp_path):
    rows, path = houses(60, 0).with_columns(w=pl.lit("1")), tmp_path / "rows.csv"
    for cell, words in (("-2", "negative weight"), (None, "missing"), ("inf", "missing or infinite"), ("many", "many")):
        rows.with_columns(rows["w"].clone().scatter(4, cell)).write_csv(path)
        mlplab("train", "dataset=table", f"dataset.path={path}", "dataset.target=price", "dataset.weight=w").refused(
            words
        )
    train_on(
        rows.with_columns(rows["w"].clone().scatter(4, "0")), "price", tmp_path / "run", "dataset.weight=w", *BRIEF
    )
    assert sorted(pl.read_csv(tmp_path / "run" / "predictions.csv")["row"]) == [0, 1, 2, 3, *range(5, 60)]
    with pytest.raises(ValueError, match="row 1 is -1"):
        MLPClassifier().fit(np.eye(12), [0, 1] * 6, sample_weight=[1, -1] * 6)


def test_sample_weight_moves_the_probabilities():
    labels = np.arange(600) % 2
    inputs = np.random.default_rng(0).normal(size=(600, 2))
    model = MLPClassifier(8, max_epochs=15, folds=3).fit(inputs, labels, sample_weight=1 + 3 * labels)
    assert model.predict_proba(inputs)[:, 1].mean() == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(("target", "more", "unit"), [("claims", (), 1), ("cost", ("loss=tweedie",), 1000)])
def test_rates_have_the_right_total(tmp_path, target, more, unit):
    rows, new, run = policies(8000, 0), policies(3000, 1), tmp_path / "run"
    result = train_on(
        rows["age", "car", "years", target], target, run, "dataset.exposure=years", *SMALL, *more, "report=true"
    )
    validated = held_out(run, "val")
    assert validated["prediction"] @ validated["weight"] == pytest.approx(
        rows[target][validated["row"]].sum(), rel=1e-6
    )
    rates = load(run).predict(new.drop("years"))["prediction"]
    assert rates @ new["years"] == pytest.approx(unit * (new["rate"] @ new["years"]), rel=0.05)
    assert np.corrcoef(rates, new["rate"])[0, 1] > 0.95
    assert load(run).evaluate(rows[held_out(run, "test")["row"]]).scores["rmse"] == pytest.approx(
        result["test"]["rmse"]
    )
    deviances = [
        reference.mean_tweedie_deviance(
            own["true"], own["prediction"], sample_weight=own["weight"], power=1.5 if more else 1
        )
        for own in validated.partition_by("fold")
    ]
    assert result["val"]["loss"] == pytest.approx(np.mean(deviances), rel=0.005)
    assert 'class="finding"' not in (run / "report.html").read_text()


@pytest.mark.parametrize(
    "loss",
    [
        ("loss._target_=torch.nn.PoissonNLLLoss",),
        ("loss._target_=outside_parts.RawPoisson", "+loss.log_outputs=true"),
        ("loss._target_=outside_parts.WholeTargets",),
    ],
    ids=["torch", "by its config", "by its class"],
)
def test_a_loss_can_have_raw_targets(tmp_path, loss):
    rows = policies(2000, 0).with_columns(
        visits=pl.Series(np.random.default_rng(0).poisson(50 * policies(2000, 0)["rate"]))
    )
    result = train_on(
        rows["age", "car", "visits"], "visits", tmp_path / "run", "loss=mse", *loss, *SMALL, "report=true"
    )
    assert result["test"]["r2"] > 0.85
    assert "Exploding" not in (tmp_path / "run" / "report.html").read_text()


def test_a_target_that_is_never_negative_gets_no_negative_prediction(tmp_path):
    x = np.random.default_rng(0).uniform(0, 10, 400)
    rows = pl.DataFrame({"x": x, "y": 3 * x, "z": 3 * x - 1})
    result = train_on(rows, "[y,z]", tmp_path / "run", "model=table", *SMALL)
    answers = load(tmp_path / "run").predict({"x": [-10.0]}, interval=0.9)
    assert answers["prediction_y"][0] == answers["lower_y"][0] == 0 and answers["prediction_z"][0] < -20
    tested = held_out(tmp_path / "run", "test")
    evaluated = json.loads(mlplab("evaluate", tmp_path / "run", tmp_path / "run.csv", "--json").ok().out)
    assert evaluated["by_target"].keys() == {"y", "z"}
    for name in "yz":
        expected = reference.mean_absolute_error(tested[f"true_{name}"], tested[f"prediction_{name}"])
        assert result["by_target"][name]["test"]["mae"] == pytest.approx(expected)
    signed = ("dataset=table", f"dataset.path={tmp_path / 'run.csv'}", "dataset.target=z", "loss=poisson")
    mlplab("train", *signed).refused("z is negative")


def test_quantiles_hold_their_share_of_the_rows(tmp_path):
    run, new = tmp_path / "run", houses(3000, 1)
    train_on(houses(4000, 0), "price", run, "loss=quantile", "loss.quantiles=[0.9,0.2]", *SMALL, "report=true")
    new.write_csv(tmp_path / "new.csv")
    answers = pl.read_csv(io.StringIO(mlplab("predict", run, tmp_path / "new.csv").ok().out))
    assert answers.columns == ["prediction", "quantile_0.2", "quantile_0.5", "quantile_0.9"]
    assert [(new["price"] < own).mean() for own in answers] == pytest.approx([0.5, 0.2, 0.5, 0.9], abs=0.05)
    assert "Intervals" in (run / "report.html").read_text()
    load(run).export(tmp_path / "model.onnx")
    feed = {cells.name: cells.to_numpy() for cells in new.drop("price")}
    assert np.column_stack(onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feed)) == pytest.approx(
        answers.to_numpy(), rel=1e-4
    )


@pytest.mark.parametrize(
    ("name", "draw", "task"),
    [
        ("visits", lambda random: random.integers(0, 10, 900), "regression"),
        ("numChildren", lambda random: random.choice(3, 900), "regression"),
        ("y", lambda random: random.poisson(3, 900).clip(0, 9), "regression"),
        ("y", lambda random: random.poisson(0.9, 9000), "regression"),
        ("target", lambda random: random.choice(5, 900, p=[0.5, 0.25, 0.13, 0.08, 0.04]), "multiclass"),
        ("num", lambda random: random.choice(5, 900), "multiclass"),
        ("y", lambda random: random.negative_binomial(1, 0.3, 900).clip(0, 9), "regression"),
        ("y", lambda random: random.integers(0, 10, 900), "multiclass"),
        ("y", lambda random: random.choice(5, 900, p=[0.4, 0.05, 0.4, 0.1, 0.05]), "multiclass"),
        ("class", lambda random: random.poisson(1, 900), "multiclass"),
    ],
)
def test_a_count_is_not_taken_for_classes(name, draw, task):
    for seed in range(5):
        assert infer_targets(pl.DataFrame({name: draw(np.random.default_rng(seed))}), [name], Notation()).task == task


def test_the_held_out_predictions_name_their_rows(runs, tmp_path):
    run = runs["binary"]
    validated, tested = held_out(run, "val"), held_out(run, "test")
    assert validated.columns == ["row", "split", "fold", "true", "prediction", "probability_left", "probability_stayed"]
    assert validated["row"].to_list() == list(range(600)) and set(validated["fold"]) == {0, 1}
    assert validated["true"].to_list() == customers(600, seed=0)["churn"].to_list()
    expected = load(run).predict(runs.test_file)
    assert tested["prediction"].to_list() == expected["prediction"].to_list()
    assert tested["probability_left"].to_numpy() == pytest.approx(expected["probability_left"], abs=1e-6)
    assert "'=SUM(A1)" in held_out(runs["markup"], "test")["true"]
