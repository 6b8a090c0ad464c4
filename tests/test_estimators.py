import tempfile
import warnings

import numpy as np
import pandas as pd
import pytest
from shipping import customers
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import mlplab

CHEAP = {"hidden": 8, "max_epochs": 4, "folds": 1, "batch_size": 32, "overrides": ["speed.fast=false"]}
# Neither applies: there is no decision_function, and the array API is not claimed.
NOT_APPLICABLE = {"check_array_api_input", "check_classifiers_multilabel_output_format_decision_function"}
RANDOM_BATCHES = {
    f"check_sample_weight_equivalence_on_{kind}_data": "Repeated rows fall into other folds and batches than one row."
    for kind in ("dense", "sparse")
}


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_every_check_of_scikit_learn_passes(name):
    estimator = getattr(mlplab, name)(**CHEAP)
    results = check_estimator(estimator, on_fail=None, on_skip=None, expected_failed_checks=RANDOM_BATCHES)
    assert len(results) > 45
    assert not [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"]
    assert {result["check_name"] for result in results if result["status"] == "skipped"} <= NOT_APPLICABLE
    check_dataframe_column_names_consistency(name, estimator)


def test_cross_validation_in_a_pipeline_is_silent_and_leaves_no_files(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    iris = load_iris()
    pipeline = make_pipeline(StandardScaler(), mlplab.MLPClassifier(**CHEAP | {"max_epochs": 20, "hidden": 32}))
    assert cross_val_score(pipeline, iris.data, iris.target_names[iris.target], cv=2).mean() > 0.85
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_a_raw_frame_trains_as_its_file_does(tmp_path):
    rows = customers(300, seed=0).select("id", "age", "plan", "member", "joined", "churn")
    rows.write_csv(tmp_path / "rows.csv")
    settings = ["dataset=table", f"dataset.path={tmp_path / 'rows.csv'}", "dataset.target=churn", "dataset.test_size=0"]
    settings += ["model.hidden=8", "trainer.max_epochs=2", "folds=2", f"hydra.run.dir={tmp_path / 'run'}"]
    expected = mlplab.load(mlplab.train(settings, verbose=False)).predict(rows)
    frame = pd.DataFrame(rows.to_dict(as_series=False))
    with pytest.warns(UserWarning, match="left out: id"):
        estimator = mlplab.MLPClassifier(8, max_epochs=2, folds=2).fit(frame.drop(columns="churn"), frame["churn"])
    np.testing.assert_allclose(estimator.predict_proba(frame.drop(columns="churn")), expected[:, 1:], atol=1e-6)
    assert estimator.predict(frame.drop(columns="churn")).tolist() == expected["prediction"].to_list()


def test_types_decide_the_kinds_and_overrides_win():
    frame = pd.DataFrame({"y": range(60), "code": pd.Categorical([1, 2, 3] * 20), "zip": [10, 20] * 30})
    estimator = mlplab.MLPRegressor(**CHEAP | {"overrides": ["dataset.categories=zip", "speed.fast=false"]})
    inputs = estimator.fit(frame, frame["y"] * 2.0).predictor_.schema.inputs
    assert [(column.name, column.kind) for column in inputs] == [
        ("y", "number"),
        ("code", "category"),
        ("zip", "category"),
    ]


def test_a_frames_own_types_are_believed_and_columns_left_out_are_warned_of():
    steps = np.arange(60)
    frame = pd.DataFrame(
        {
            "Unnamed: 0": steps[::-1],
            "index": steps * 3,
            "code": ["10", "25", "300"] * 20,
            "power": ["?", *map(str, steps[1:] % 20)],
            "wait": pd.to_timedelta(steps, unit="min"),
            "at": pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Berlin"),
            "quarter": pd.period_range("2010Q1", periods=60, freq="Q"),
            "key": [f"K{step}" for step in steps],
        }
    )
    with pytest.warns(UserWarning, match=r"left out: Unnamed: 0 \(index.*index \(id.*key \(id"):
        estimator = mlplab.MLPRegressor(**CHEAP).fit(frame, steps)
    kinds = [(column.kind, column.clock or column.zone) for column in estimator.predictor_.schema.inputs]
    assert kinds == [
        ("category", None),
        ("number", None),
        ("number", "h:mm"),
        ("date", "Europe/Berlin"),
        ("date", "local"),
    ]
    in_utc = frame.assign(at=frame["at"].dt.tz_convert("UTC"))
    np.testing.assert_array_equal(estimator.predict(in_utc), estimator.predict(frame))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        mlplab.MLPRegressor(**CHEAP).fit(frame[["code", "wait"]], steps)
    assert not [warning for warning in caught if "left out" in str(warning.message)]


def test_the_positive_class_and_its_threshold_keep_the_order_of_classes():
    rows = customers(200, seed=0)
    overrides = ["dataset.positive=left", "threshold=0.2", "speed.fast=false"]
    estimator = mlplab.MLPClassifier(**CHEAP | {"overrides": overrides}).fit(rows.select("age"), rows["churn"])
    left = estimator.predict_proba(rows.select("age"))[:, 0]
    assert estimator.classes_.tolist() == ["left", "stayed"]
    assert left[rows["churn"] == "left"].mean() > left.mean()
    assert ((estimator.predict(rows.select("age")) == "left") == (left >= 0.2)).all()
