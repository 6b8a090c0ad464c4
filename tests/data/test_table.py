"""dataset=table through the real commands."""

import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import yaml
from harness import mlplab, real_data, record, train
from sklearn import metrics

from mlplab.data.table.datamodule import Table
from mlplab.errors import UserError
from mlplab.runs.saved_model import load_model

QUICK = ("model=mlp", "folds=1", "trainer.max_epochs=1")


def customers(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    x, plan = rng.normal(size=rows).round(4), rng.choice(["None", "NA", "gold"], rows)
    leaves = x + 2 * (plan == "None") > 0.7
    return pl.DataFrame(
        {
            "id": [f"K{at:04}" for at in range(rows)],
            "x": x,
            "plan": plan,
            "flat": pl.Series([1.0, None]).gather(np.arange(rows) % 2),
            "joined": (rng.integers(19_000, 19_400, rows)).astype("datetime64[D]"),
            "Churn": np.where(leaves, "Yes", "No"),
        }
    )


def arguments(folder, frame, name="rows.csv"):
    frame.write_csv(folder / name)
    return "dataset=table", f"dataset.path={folder / name}"


def predictions(run, path):
    return pl.read_csv(io.StringIO(mlplab("predict", run, path).ok().out))


def config(run):
    return yaml.safe_load((run / "config.yaml").read_text())


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("churn")
    rows = customers().with_columns(Churn=pl.when(pl.int_range(pl.len()) >= 3).then("Churn"))
    customers(100, seed=1).write_csv(folder / "test.csv", separator=";", decimal_comma=True)
    typed = (*arguments(folder, rows), "dataset.target=Churn", "dataset.test_path=test.csv", "hydra.run.dir=run")
    return folder, mlplab("train", *typed, cwd=folder).ok().out


def test_a_file_and_a_target_are_enough(churn):
    folder, out = churn
    stored = config(folder / "run")
    assert (stored["task"], stored["groups"]["head"], stored["groups"]["metrics"]) == ("binary", "binary", "binary")
    assert record(folder / "run")["test"]["accuracy"] > 0.9
    for fact in ("id (id: ", "rows with a blank or infinite target: 3", "297 rows to fit and validate, 100 to test"):
        assert fact in out


def test_test_scores_equal_scikit_learns_on_the_predictions(churn):
    folder, _ = churn
    predicted, truth = predictions(folder / "run", folder / "test.csv"), customers(100, seed=1)["Churn"]
    scores = record(folder / "run")["test"]
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted["prediction"]))
    assert scores["auroc"] == pytest.approx(metrics.roc_auc_score(truth, predicted["probability_Yes"]), abs=1e-3)


def test_later_rows_may_differ_in_order_blanks_and_categories(churn, tmp_path):
    folder, _ = churn
    rows = customers(20, seed=2)
    rows.write_csv(tmp_path / "same.csv")
    odd = rows.head(2).with_columns(x=pl.Series([None, 1e300]), plan=pl.Series(["new", None]))
    pl.concat([rows, odd]).select(reversed(rows.columns[1:-1]), extra=1).write_csv(tmp_path / "odd.csv")
    same, other = (predictions(folder / "run", tmp_path / name)["probability_Yes"] for name in ("same.csv", "odd.csv"))
    np.testing.assert_allclose(other[:20], same, atol=1e-5)
    assert other.is_finite().all()


def test_the_stored_config_resumes_from_another_folder(churn):
    folder, _ = churn
    before = record(folder / "run")["test"]
    mlplab("train", f"resume={folder / 'run'}").ok()
    assert record(folder / "run")["test"] == pytest.approx(before)


def test_the_stored_config_runs_again_with_the_users_settings(tmp_path):
    typed = ("dataset.target=Churn", "loss.positive_weight=balanced", "folds=2", "trainer.max_epochs=2")
    first = train(tmp_path / "first", *arguments(tmp_path, customers(60)), *typed)
    mlplab("train", f"--config-path={tmp_path / 'first'}", f"hydra.run.dir={tmp_path / 'again'}").ok()
    assert record(tmp_path / "again")["test"] == first["test"]


def test_the_users_overrides_beat_the_inferred_task(tmp_path):
    rows = arguments(tmp_path, customers().with_columns(grade=pl.int_range(pl.len()) % 4 + 3))
    train(tmp_path / "a", *rows, "dataset.target=grade", "loss=huber", *QUICK)
    train(tmp_path / "b", *rows, "dataset.target=-1", "task=multiclass", "dataset.categories=id", *QUICK)
    assert [config(tmp_path / run)["groups"]["loss"] for run in "ab"] == ["huber", "cross_entropy"]
    mlplab("train", *rows, "dataset.target=grade", "loss=bce").refused("loss=bce does not fit")


@pytest.mark.parametrize("name", ["数据 (1)", "1.10", "null", "${oc.env:HOME}", "a,b='c'"])
def test_paths_and_names_arrive_as_typed(tmp_path, name):
    rows = arguments(tmp_path, customers(60).rename({"Churn": name}), f"données {name}.csv")
    train(tmp_path / "run", *rows, f"dataset.target={name}", "dataset.separator=,", "dataset.drop=[x,plan]", *QUICK)
    assert load_model(tmp_path / "run").model.blueprint.schema.targets[0].name == name


def test_several_targets(tmp_path):
    frame = customers().with_columns(big=pl.col("x") > 0, u=1e12 + 1e9 * pl.col("x"), v=1e-6 * pl.col("x").abs())
    rows = arguments(tmp_path, frame)
    labels = train(tmp_path / "labels", *rows, "dataset.target=[Churn,big]", "folds=1")
    amounts = train(tmp_path / "amounts", *rows, "dataset.target=[u,v]", "folds=1")
    assert [config(tmp_path / run)["task"] for run in ("labels", "amounts")] == ["multilabel", "regression"]
    assert labels["test"]["auroc"] > 0.95
    assert amounts["test"]["r2"] > 0.8


def test_huge_targets_and_extreme_inputs_are_predicted_accurately(tmp_path):
    frame = customers().select("x", y=1e30 * (5 + pl.col("x")), wild=pl.Series([1e300, -1e200] + [1.0, 2.0] * 149))
    train(tmp_path / "run", *arguments(tmp_path, frame), "dataset.target=y", "folds=1", "trainer.max_epochs=20")
    assert metrics.r2_score(frame["y"], predictions(tmp_path / "run", tmp_path / "rows.csv")["prediction"]) > 0.9


def test_a_first_blank_is_filled_and_labels_come_back_as_written(tmp_path):
    labels = pl.Series(["007", "None", "Très bien, merci"]).gather(np.arange(90) % 3)
    frame = pl.DataFrame({"x": [0.5, 2.5, 2.5, 2.5, 9.5] * 18, "same": 1, "y": labels})
    train(tmp_path / "run", *arguments(tmp_path, frame), "dataset.target=y", "dataset.numbers=same", *QUICK)
    (tmp_path / "new.csv").write_text("x,same\n2.5,1\n,1\n2.5,\n9.5,1\n")
    predicted = pl.read_csv(
        mlplab("predict", tmp_path / "run", tmp_path / "new.csv").ok().out.encode(), infer_schema=False
    )
    assert predicted.columns[1:] == [f"probability_{label}" for label in labels[:3]]
    assert set(predicted["prediction"]) <= set(labels)
    median, blank, blank_constant, other = predicted[:, 1].cast(pl.Float64)
    assert [blank, blank_constant] == pytest.approx([median] * 2) and other != pytest.approx(median)


def test_tiny_classes_are_kept(tmp_path):
    frame = customers(60).with_columns(Churn=pl.Series(["once", "twice", "twice"] + ["a", "b", "c"] * 19))
    train(tmp_path / "run", *arguments(tmp_path, frame), "dataset.target=Churn", "trainer.max_epochs=1")
    assert {"probability_once", "probability_twice"} < set(predictions(tmp_path / "run", tmp_path / "rows.csv").columns)


def test_repeated_rows_are_scored_apart(tmp_path):
    rows, fresh = customers(200), customers(30, seed=1)
    pl.concat([rows.head(10), fresh]).write_csv(tmp_path / "test.csv")
    typed = (*arguments(tmp_path, rows), "dataset.target=Churn", "dataset.test_path=test.csv", "hydra.run.dir=run")
    assert "25% of the test rows (10) repeat" in mlplab("train", *typed, *QUICK, cwd=tmp_path).ok().out
    predicted = predictions(tmp_path / "run", tmp_path / "test.csv")[10:]
    expected = metrics.log_loss(fresh["Churn"], predicted["probability_Yes"])
    assert record(tmp_path / "run")["references"]["test without repeats"]["log_loss"] == pytest.approx(expected, 1e-4)


def test_refusals_name_the_cure(tmp_path):
    rows = arguments(tmp_path, customers(60))
    mlplab("train", "dataset=table").refused("dataset.path=FILE")
    mlplab("train", *rows).refused("dataset.target", "id, x, plan, flat, joined, Churn")
    mlplab("train", *rows, "dataset.target=Chrun").refused("Did you mean Churn?", "id, x, plan")
    mlplab("train", *rows, "dataset.target=Churn", "dataset.time=plan").refused("dates or numbers")


def test_few_groups_lower_the_default_folds(tmp_path):
    rows = arguments(tmp_path, customers(90))
    assert train(tmp_path / "run", *rows, "dataset.target=Churn", "dataset.group=plan", "trainer.max_epochs=1")["test"]
    assert config(tmp_path / "run")["folds"] <= 2


@pytest.mark.parametrize("folds", [1, 4])
@pytest.mark.parametrize("keys", [("group",), ("time",), ("group", "time")])
@pytest.mark.parametrize("seed", range(3))
def test_group_and_time_splits_do_not_leak(tmp_path, folds, keys, seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(0, 60, 400)
    time = group // 2 + rng.integers(0, 3, 400)
    customers(400, seed).with_columns(group=group, time=time).write_csv(tmp_path / "rows.csv")
    data = Table(path=str(tmp_path / "rows.csv"), target="Churn", split_seed=seed, **{key: key for key in keys})
    splits = data.splits(folds)
    assert 50 < len(data.test_rows) < 110
    assert len(np.unique(held := np.concatenate([split.val for split in splits]))) == len(held)
    for split in splits:
        for earlier, later in ((split.train, split.val), (split.train, data.test_rows), (split.val, data.test_rows)):
            assert len(earlier) and len(later)
            assert "group" not in keys or not set(group[earlier]) & set(group[later])
            assert "time" not in keys or time[earlier].max() < time[later].min()


@pytest.mark.parametrize(
    ("key", "test", "message"),
    [
        ("group", {"group": ["B", "a1", "A1 "]}, r"2 rows whose group is also in dataset\.path \(a1\)"),
        ("group", {}, "Missing columns: group"),
        ("time", {"time": [59, 60, 61]}, "1 row no later than"),
    ],
)
def test_a_given_test_file_must_keep_to_the_groups_and_times(tmp_path, key, test, message):
    at = pl.int_range(pl.len())
    customers(60).with_columns(group=pl.format("A{}", at // 3), time=at).write_csv(tmp_path / "rows.csv")
    files = {"path": str(tmp_path / "rows.csv"), "test_path": str(tmp_path / "test.csv"), "target": "Churn"}
    clean = customers(3, seed=1).with_columns(group=pl.lit("B"), time=at + 60)
    clean.write_csv(files["test_path"])
    assert len(Table(**files, group="group", time="time").test_rows) == 3
    clean.drop(key).with_columns(map(pl.Series, test, test.values())).write_csv(files["test_path"])
    with pytest.raises(UserError, match=message):
        Table(**files, **{key: key}).load()


@pytest.mark.parametrize("key", [None, "time", "group"])
def test_the_test_rows_leave_no_trace_in_the_model(tmp_path, key):
    rows, split = customers(100).with_columns(at=pl.int_range(pl.len()) // 2), {key: "at"} if key else {}
    rows.write_csv(tmp_path / "rows.csv")
    tested = Table(path=str(tmp_path / "rows.csv"), target="Churn", **split).test_rows
    other = rows.with_columns(rows["x"].scatter(tested, 50.5), rows["plan"].scatter(tested, "new"))
    for name, frame in (("a", rows), ("b", other)):
        typed = (f"dataset.{key}=at" for key in split)
        train(tmp_path / name, *arguments(tmp_path, frame), "dataset.target=Churn", *typed, *QUICK)
    for file in ("model.json", "weights.safetensors"):
        assert (tmp_path / "a/model" / file).read_bytes() == (tmp_path / "b/model" / file).read_bytes()


def test_a_category_of_the_validation_rows_alone_is_unknown_to_the_member(tmp_path):
    rows = customers(100)
    rows.write_csv(tmp_path / "rows.csv")
    validated = Table(path=str(tmp_path / "rows.csv"), target="Churn").splits(1)[0].val[:5]
    rows = rows.with_columns(rows["plan"].scatter(validated, "validated"))
    train(tmp_path / "run", *arguments(tmp_path, rows), "dataset.target=Churn", *QUICK)
    rows[[0] * 3].with_columns(plan=pl.Series(["validated", "new", "gold"])).write_csv(tmp_path / "new.csv")
    held_out, new, known = predictions(tmp_path / "run", tmp_path / "new.csv")["probability_Yes"]
    assert held_out == pytest.approx(new) and known != pytest.approx(new)


def test_a_sweep_over_splits_gives_each_its_own_categories(tmp_path):
    rows = arguments(tmp_path, customers(100).with_columns(plan=pl.format("p{}", pl.int_range(pl.len()) // 2)))
    typed = (*rows, "dataset.target=Churn", "report=false", *QUICK)
    mlplab("train", "-m", *typed, "dataset.split_seed=0,1", f"hydra.sweep.dir={tmp_path / 'sweep'}").ok()
    runs = [file.parent for file in (tmp_path / "sweep").glob("*/config.yaml")]
    assert len(runs) == 2 and len({record(run)["data_hash"] for run in runs}) == 1
    for run in runs:
        alone = Table(path=str(tmp_path / "rows.csv"), target="Churn", split_seed=config(run)["dataset"]["split_seed"])
        saved = load_model(run).model.blueprint.schema
        assert replace(saved, inputs=tuple(replace(column, bounds=()) for column in saved.inputs)) == alone.rows.schema


def test_a_date_column_suggests_a_time_split(tmp_path):
    customers(60).write_csv(tmp_path / "rows.csv")
    assert "dataset.time=joined" in Table(path=str(tmp_path / "rows.csv"), target="Churn").description()


RAW_TABLES = {
    "abalone": ("-1", "regression"),
    "adult_test": ("-1", "binary"),
    "adult_train": ("-1", "binary"),
    "ames_housing": ("SalePrice", "regression"),
    "bank": ("y", "binary"),
    "bike_hour": ("cnt", "regression"),
    "california_housing": ("median_house_value", "regression"),
    "concrete": ("strength", "regression"),
    "german_credit": ("default", "binary"),
    "letter": ("letter", "multiclass"),
    "magic04": ("class", "binary"),
    "mammography": ("-1", "binary"),
    "penguins_raw": ("Species", "multiclass"),
    "spambase": ("result", "binary"),
    "telco_churn": ("Churn", "binary"),
    "titanic": ("Survived", "binary"),
    "winequality-white": ("quality", "regression"),
}


@pytest.mark.parametrize("name", RAW_TABLES)
def test_public_tables_train_as_they_are(tmp_path, name):
    (target, task), path = RAW_TABLES[name], real_data("tables", f"{name}.csv")
    scores = train(tmp_path, "dataset=table", f"dataset.path={path}", f"dataset.target={target}", *QUICK)["test"]
    assert config(tmp_path)["task"] == task
    assert np.isfinite(list(scores.values())).all()


def test_labels_with_a_full_stop_get_a_message():
    paths = (
        f"dataset.path={real_data('tables', 'adult_train.csv')}",
        f"dataset.test_path={real_data('tables', 'adult_test.csv')}",
    )
    mlplab("train", "dataset=table", *paths, "dataset.target=-1").refused("dataset.test_path", "'<=50K.'", "'<=50K'")
