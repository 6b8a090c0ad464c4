import numpy as np
import onnxruntime
import pandas as pd
import pytest
import yaml
from harness import mlplab, train

from mlplab import load
from mlplab.config.composing import CommandLine
from mlplab.data.table import recipe as table_recipe
from mlplab.tables.schema import Column, Schema

QUICK = ("folds=3", "model.hidden=[64,64]", "speed.threads=1")
NOISE = 0.1


def shops(rows, seed):
    """Each kind of column adds about 1 to the variance of the sales, in a way that a straight line cannot follow."""
    random = np.random.default_rng(seed)
    size, shop = random.lognormal(sigma=3, size=rows), random.integers(120, size=rows)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(1500, size=rows), unit="D")
    rating, kind = random.normal(size=rows), random.choice(["a", "b", "c"], rows)
    rating[random.random(rows) < 0.3] = np.nan
    effects = np.sin(np.log(size)) + np.random.default_rng(0).normal(size=120)[shop]
    effects += 2.0 * (day.day_of_week >= 5) + 2.0 * np.isnan(rating) + 2.0 * (kind == "b")
    columns = {"size": size, "shop": [f"s{n}" for n in shop], "day": day, "rating": rating, "kind": kind}
    return pd.DataFrame({**columns, "sales": effects + NOISE * random.normal(size=rows)})


def fit(folder, frame, *overrides):
    frame.to_csv(folder / "rows.csv", index=False)
    record = train(folder / "run", "dataset=table", f"dataset.path={folder / 'rows.csv'}", *overrides)
    return record, yaml.safe_load((folder / "run" / "config.yaml").read_text())


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sales")
    return folder / "run", *fit(folder, shops(3000, 1), "dataset.target=sales", "trainer.max_epochs=30", *QUICK)


def test_the_recipe_learns_from_every_kind_of_column(sales):
    run, record, config = sales
    rows = shops(1000, 2)
    assert config["groups"]["model"] == "table_ensemble"
    assert record["execution"]["route"] == "fast"
    assert np.sqrt(np.mean((load(run).predict(rows)["prediction"] - rows["sales"]) ** 2)) < 3 * NOISE


def test_onnxruntime_agrees_on_every_kind_of_column(sales, tmp_path):
    mlplab("export", sales[0], "-o", tmp_path / "model.onnx").ok()
    rows = shops(50, 3)
    rows.loc[0, ["size", "shop", "day", "kind"]] = [1e200, "new", pd.NaT, "new"]
    rows.loc[1, "day"] = pd.Timestamp("1950-02-28")
    feed = rows.drop(columns="sales").assign(day=(rows["day"] - pd.Timestamp(0)).dt.days.astype(float))
    theirs = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {c: feed[c].to_numpy() for c in feed})
    np.testing.assert_allclose(theirs[-1].ravel(), load(sales[0]).predict(rows)["prediction"], atol=1e-3)


@pytest.mark.parametrize(
    ("inputs", "target", "loss"),
    [
        (["size"], "large", "blended_bce"),
        (["shop"], "kind", "blended_cross_entropy"),
        (["kind"], "[large,odd]", "blended_bce"),
    ],
)
def test_a_lone_column_of_any_kind_trains_with_the_loss_of_its_task(tmp_path, inputs, target, loss):
    rows = shops(700, 1).assign(large=lambda r: r["size"] > 1, odd=lambda r: r["kind"] == "b")
    rows = rows[[*inputs, *target.strip("[]").split(",")]]
    record, config = fit(tmp_path, rows, f"dataset.target={target}", "trainer.max_epochs=2", *QUICK)
    assert (record["status"], config["groups"]["loss"]) == ("finished", loss)


def test_the_plain_network_gets_the_plain_loss(tmp_path):
    _, config = fit(tmp_path, shops(100, 1), "dataset.target=kind", "model=mlp", "folds=1", "trainer.max_epochs=2")
    assert (config["groups"]["loss"], config["folds"], config["model"]["input_dropout"]) == ("cross_entropy", 1, 0)


def test_the_network_is_refused_for_other_datasets():
    mlplab("train", "dataset=iris", "model=table").refused("model=mlp")


TABLE = CommandLine(("dataset=table",)).compose()


def rules(rows, columns=50, **groups):
    schema = Schema((Column("x"),) * columns, (Column("y"),))
    overrides = table_recipe.overrides(
        "regression", schema, rows, TABLE.model_copy(update={"groups": {**TABLE.groups, **groups}})
    )
    return {key: yaml.safe_load(value) for key, value in (override.split("=") for override in overrides)}


def test_the_work_per_row_never_grows_with_the_table():
    settings = [rules(rows) for rows in (10**3, 10**4, 10**5, 10**6, 10**7)]
    passes = [own["folds"] * own["trainer.max_epochs"] for own in settings]
    assert passes == sorted(passes, reverse=True)
    assert settings[3]["folds"] == 1


def test_tiny_and_wide_tables_get_fewer_folds():
    assert rules(5)["folds"] == 5
    assert rules(1000, columns=20_000)["folds"] == 1


def test_a_debug_option_keeps_its_own_settings():
    assert rules(1000, debug="smoke") == {}
