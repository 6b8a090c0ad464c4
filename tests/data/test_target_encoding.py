"""Target and count encodings: what they hold, what they gain, and that they leak no target."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch
from harness import train
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import TargetEncoder

import mlplab
from mlplab.data import Table
from mlplab.nn.heads import default_head
from mlplab.nn.model import Part

QUICK = ("folds=3", "model.hidden=[32]", "trainer.max_epochs=8")


def table(folder, frame, **settings):
    frame.write_csv(folder / "rows.csv")
    return Table(folder / "rows.csv", "y", **settings)


def first_fold(data):
    return data.fit_folds(1, Part(default_head(data.schema)))[0]


def fit(folder, frame, *overrides):
    frame.write_csv(folder / "rows.csv")
    return train(folder / "run", "dataset=table", f"dataset.path={folder / 'rows.csv'}", "dataset.target=y", *overrides)


def noise(rows=4000):
    random = np.random.default_rng(0)
    words = np.array([f"w{number}" for number in range(3000)])
    columns = {f"code{size}": random.integers(size, size=rows) * 7 for size in (5, 40, 600)}
    columns["shop"] = [f"s{number}" for number in random.integers(1800, size=rows)]
    columns["note"] = [" ".join(random.choice(words, 5)) for _ in range(rows)]
    return pl.DataFrame({**columns, "y": random.integers(2, size=rows)})


def test_an_encoding_is_scikit_learns_up_to_its_scale(tmp_path):
    random = np.random.default_rng(0)
    codes = random.integers(200, size=2000)
    fold = first_fold(table(tmp_path, pl.DataFrame({"x": codes, "y": random.normal(size=200)[codes]})))
    raw, known = fold.val.rows.inputs, fold.train.indices
    theirs = TargetEncoder(smooth=1.0, target_type="continuous").fit(raw[known], fold.train.raw_targets()[:, 0])
    means, counts, _ = fold.preprocessor.encoders[0](raw[fold.val.indices]).T
    assert np.corrcoef(means, theirs.transform(raw[fold.val.indices])[:, 0])[0, 1] > 0.9999
    seen = np.bincount(codes[known], minlength=200)[codes[fold.val.indices]]
    assert np.corrcoef(counts, np.log1p(seen))[0, 1] > 0.999


def test_no_feature_of_a_training_row_knows_a_target_of_pure_noise(tmp_path):
    fold = first_fold(table(tmp_path, noise()))
    truth, rows = fold.train.raw_targets()[:, 0], torch.arange(len(fold.train))

    def strongest(features):
        return max(abs(roc_auc_score(truth, column) - 0.5) for column in features.T)

    assert strongest(fold.train.features(rows)) < 0.06
    assert strongest(fold.preprocessor(fold.train.rows.inputs[fold.train.indices])) > 0.3  # as they would in fold


def test_the_out_of_fold_score_of_pure_noise_is_chance(tmp_path):
    result = fit(tmp_path, noise(), *QUICK)
    assert result["val"]["auroc"] == pytest.approx(0.5, abs=0.035)
    assert result["val"]["log_loss"] > np.log(2) - 0.002


def test_a_group_is_never_encoded_from_its_own_rows(tmp_path):
    random = np.random.default_rng(0)
    patients = np.arange(3000) // 10
    frame = pl.DataFrame({"patient": patients, "birthday": random.permutation(300)[patients]})
    fold = first_fold(table(tmp_path, frame.with_columns(y=random.normal(size=300)[patients]), group="patient"))
    assert fold.preprocessor.encoders[0].crosses == [(0,)]
    assert not fold.train.features(torch.arange(len(fold.train)))[:, 3:5].any()
    assert not fold.preprocessor(fold.train.rows.inputs)[:, 3:5].any()


def test_thousands_of_shops_and_a_cross_of_codes_keep_their_signal_into_onnx(tmp_path):
    def sales(rows, seed):
        effects, random = np.random.default_rng(0), np.random.default_rng(seed)
        shop, maker, line = (random.integers(size, size=rows) for size in (1500, 25, 25))
        y = effects.normal(size=1500)[shop] + effects.normal(size=(25, 25))[maker, line]
        columns = {"shop": [f"s{number}" for number in shop], "maker": maker * 1000 + 17, "line": line / 10}
        return pl.DataFrame({**columns, "y": y + random.normal(0, 0.1, rows)})

    assert fit(tmp_path, sales(15_000, 1), *QUICK)["test"]["r2"] > 0.65
    model, rows = mlplab.load(tmp_path / "run"), sales(200, 2).drop("y")
    rows[0, "shop"], rows[1, "maker"], rows[2, "line"], rows[3, "line"] = "new", 10**9, None, -5
    model.export(tmp_path / "model.onnx")
    feed = {cells.name: cells.to_numpy() for cells in rows.cast({"maker": pl.Float64})}
    (theirs,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feed)
    np.testing.assert_allclose(theirs, model.predict(rows)["prediction"], atol=1e-4)


def test_a_line_through_repeating_values_is_still_followed(tmp_path):
    random = np.random.default_rng(0)
    x, kind = random.integers(50, size=1500), random.integers(4, size=1500)
    fit(tmp_path, pl.DataFrame({"x": x, "kind": kind, "y": 3 * x + kind + random.normal(0, 2, 1500)}), "folds=3")
    predicted = mlplab.load(tmp_path / "run").predict({"x": [20.5, 100], "kind": [0, 0]})["prediction"]
    assert predicted.to_list() == pytest.approx([61.5, 300], rel=0.05)


def test_a_dose_between_those_of_the_experiment_is_interpolated():
    random = np.random.default_rng(0)
    doses, between = random.choice([0, 1, *range(10, 101, 10)], 1500), np.arange(15.0, 100, 10)
    model = mlplab.MLPRegressor(folds=3).fit(doses[:, None], 30 * np.sin(doses / 35) + random.normal(0, 0.3, 1500))
    np.testing.assert_allclose(model.predict(between[:, None]), 30 * np.sin(between / 35), atol=1)
