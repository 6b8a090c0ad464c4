"""Bad scores are said first, scores that mean nothing are left out, and honest data raises no alarm."""

import shlex

import numpy as np
import polars as pl
import pytest
from harness import mlplab, record
from sklearn import metrics

from mlplab.data import Table

QUICK = ("model=mlp", "model.hidden=8", "folds=1", "trainer.max_epochs=3", "report=false")


def screen(folder, columns, *overrides, run="run"):
    pl.DataFrame(columns).write_csv(folder / "rows.csv")
    typed = "dataset=table", "dataset.path=rows.csv", "dataset.target=y", *QUICK, *overrides, f"hydra.run.dir={run}"
    return mlplab("train", *typed, cwd=folder).ok().out


def advice(out):
    return shlex.split(out.partition("Try: ")[2].splitlines()[0])


@pytest.mark.parametrize("given_test", [False, True])
def test_rows_of_rare_categories_are_no_repeats_of_one_another(tmp_path, given_test):
    random = np.random.default_rng(0)
    shops = random.permutation(np.repeat(np.arange(30_000), 4))
    rows = pl.DataFrame({"shop": [f"s{shop}" for shop in shops], "x": random.integers(0, 500, len(shops)) / 4})
    rows = rows.with_columns(y=random.normal(size=len(shops)))
    for name, part in {"all": rows, "first": rows[:100_000], "last": rows[100_000:]}.items():
        part.write_csv(tmp_path / f"{name}.csv")
    files = {"path": tmp_path / "first.csv", "test_path": str(tmp_path / "last.csv")}
    data = Table(**(files if given_test else {"path": tmp_path / "all.csv"}), target="y", categories="shop")
    known = set(rows.drop("y")[data.fitting_rows].rows())
    expected = [row in known for row in rows.drop("y")[data.test_rows].rows()]
    assert data.repeated.tolist() == expected
    assert 0 < np.mean(expected) < 0.01


@pytest.mark.parametrize("labels", [("no", "yes"), ("sound", "faulty"), ("a", "rare", "b")])
def test_a_rare_class_that_is_never_predicted_gets_its_cure(tmp_path, labels):
    random = np.random.default_rng(0)
    x, common = random.normal(size=3000), random.choice([labels[0], *labels[2:]], 3000)
    columns = {"x": x, "y": np.where(random.random(3000) < 0.1 * (x > 1), labels[1], common)}
    out = screen(tmp_path, columns)
    assert f'finds 0 of the {record(tmp_path / "run")["missed_classes"][labels[1]]["rows"]} of "{labels[1]}"' in out
    assert ("threshold=f1" in advice(out)) == (len(labels) == 2)
    assert "rare class" not in screen(tmp_path, columns, *advice(out), run="cured")


@pytest.mark.parametrize("classes", [False, True])
def test_a_model_that_is_worse_than_a_constant_says_so_first_and_once(tmp_path, classes):
    x = np.random.default_rng(0).normal(size=(500, 2))
    y = np.where(np.arange(500) < 400, 1, -1) * (x[:, 0] + 0.3 * x[:, 1])  # the last rows turn the rule round
    columns = {"day": np.arange(500) // 2, "x": x[:, 0], "y": y > 0 if classes else y}
    out = screen(tmp_path, columns, "dataset.time=day", "dataset.drop=day", "trainer.max_epochs=15", "report=true")
    assert out.count("Worse than a constant") == 1
    assert out.index("Worse than a constant") < out.index("\nloss ")
    page = (tmp_path / "run/report.html").read_text()
    assert page.partition('<div class="finding"><strong>')[2].startswith("Worse than a constant")
    if classes:
        truth, share = y[400:] > 0, (y[:300] > 0).mean()
        constant = record(tmp_path / "run")["references"]["constant"]
        assert constant["log_loss"] == pytest.approx(metrics.log_loss(truth, np.full(100, share)))


def test_a_forecast_that_is_worse_than_its_baseline_says_so(tmp_path):
    steps = np.random.default_rng(0).normal(size=400)
    steps += np.where(np.arange(400) < 320, 5, 0)  # the climb ends where the test rows begin
    pl.DataFrame({"y": steps.cumsum()}).write_csv(tmp_path / "rows.csv")
    typed = "dataset=series", "dataset.path=rows.csv", "dataset.target=y", "dataset.window=2", "report=false"
    out = mlplab("train", *typed, "trainer.max_epochs=10", "hydra.run.dir=run", cwd=tmp_path).ok().out
    result = record(tmp_path / "run")
    ours, theirs = result["test"]["mase"], result["references"]["repeat last value"]["mase"]
    assert f'Worse than its baseline. Test mase is {ours:.4f}, where "repeat last value" scores {theirs:.4f}' in out


def test_scores_on_a_handful_of_rows_are_left_out(tmp_path):
    x = np.random.default_rng(0).normal(size=24)
    pl.DataFrame({"x": x, "y": x}).write_csv(tmp_path / "test.csv")
    out = screen(tmp_path, {"x": x[:20], "y": x[:20]}, "dataset.test_path=test.csv")
    assert "without repeats" not in out
    assert record(tmp_path / "run")["references"] == {}

    out = screen(tmp_path, {"x": x[:20], "y": x[:20]}, "folds=8", "report=true", run="tiny")
    result = record(tmp_path / "tiny")
    for text in (out, (tmp_path / "tiny/report.html").read_text()):
        assert "only 4 test rows" in text
        assert f"{result['test']['mae']:.4f}" not in text
        assert f"{result['val']['mae']:.4f}" in text
    assert "only 4 test rows" in mlplab("compare", tmp_path / "tiny", "--test").ok().out
    known = np.delete(x[:20], Table(tmp_path / "rows.csv", "y").test_rows)  # the folds are scored together
    assert result["val"]["r2"] == pytest.approx(1 - result["val"]["rmse"] ** 2 / known.var())


def test_a_fold_without_a_positive_does_not_count_as_0(tmp_path):
    positive = np.arange(200) % 50 == 0
    columns = {"x": positive * 10 + np.random.default_rng(0).random(200), "y": positive}
    screen(tmp_path, columns, "folds=5", "loss=bce", "loss.positive_weight=balanced", "trainer.max_epochs=30")
    assert record(tmp_path / "run")["val"]["recall"] == 1  # three folds have a positive


def test_a_job_that_never_started_is_not_told_to_resume(tmp_path):
    jobs = "dataset=iris", "trainer.max_epochs=1", "model.activation=relu,bogus", "hydra/launcher=basic"
    mlplab("train", "-m", *jobs, f"hydra.sweep.dir={tmp_path}")
    assert "resume" not in mlplab("report", tmp_path / "1").refused("never started", "bogus").err
