"""dataset=series through the real commands."""

import io

import numpy as np
import polars as pl
import pytest
from harness import mlplab, record

from mlplab.data.series import Series
from mlplab.tables.encoding import encode_inputs
from mlplab.tables.notation import Notation

STEPS = np.arange(524)
VALUES = (1000 + 3 * STEPS + 20 * np.sin(STEPS * 2 * np.pi / 7) + np.random.default_rng(0).normal(size=524)).round(2)
SALES = pl.DataFrame({"day": (19_000 + STEPS).astype("datetime64[D]"), "units": VALUES})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    SALES.reverse().write_csv(folder / "newest_first.csv")
    typed = ("dataset=series", "dataset.path=newest_first.csv", "dataset.target=units", "hydra.run.dir=run")
    assert "repeat last value" in mlplab("train", *typed, cwd=folder).ok().out
    return folder


def test_a_trend_is_forecast_better_than_by_the_last_value(folder):
    scores = record(folder / "run")
    baseline = np.sqrt(np.mean(np.diff(VALUES)[-100:] ** 2))
    assert scores["references"]["repeat last value"]["rmse"] == pytest.approx(baseline)
    assert scores["test"]["rmse"] < baseline / 4


def test_predict_takes_the_series_and_forecasts_a_row_without_a_value(folder):
    SALES.with_columns(units=pl.when(pl.int_range(pl.len()) < 523).then("units")).write_csv(folder / "history.csv")
    out = mlplab("predict", folder / "run", folder / "history.csv").ok().out
    predicted = pl.read_csv(io.StringIO(out))["prediction"].to_numpy()
    assert len(predicted) == len(VALUES)
    rmse = np.sqrt(np.mean((predicted - VALUES)[-100:] ** 2))
    assert rmse == pytest.approx(record(folder / "run")["test"]["rmse"], rel=1e-3)
    mlplab("predict", folder / "run", folder / "newest_first.csv").refused("oldest first")


def test_windows_hold_only_the_past_in_training_and_across_chunks(tmp_path):
    frame = pl.DataFrame({"t": range(20), "y": [None if at == 5 else at * 1.5 for at in range(20)]})
    frame.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "rows.csv")
    rows = Series(path=str(tmp_path / "rows.csv"), target="y", time="t", window=2).rows
    assert rows.targets[:5, 0].tolist() == [3, 4.5, 6, 9, 10.5]
    assert rows.inputs[:5].tolist() == [[1.5, 0], [3, 1.5], [4.5, 3], [6, 6], [9, 6]]
    notation = Notation()
    chunked = np.concatenate([encode_inputs(rows.schema, chunk, notation).values for chunk in frame.iter_slices(3)])
    np.testing.assert_array_equal(np.delete(chunked, [0, 1, 5], axis=0), rows.inputs)


def test_other_columns_are_not_looked_into(tmp_path):
    SALES.with_columns(dose=pl.Series(["<0.5", *map(str, VALUES[1:])])).write_csv(tmp_path / "rows.csv")
    assert "by day" in Series(path=str(tmp_path / "rows.csv"), target="units").description()


def test_a_short_series_is_refused(tmp_path):
    SALES.head(30).write_csv(tmp_path / "rows.csv")
    typed = ("dataset=series", f"dataset.path={tmp_path / 'rows.csv'}", "dataset.target=units")
    mlplab("train", *typed).refused("dataset.window=24 needs 34 values")
