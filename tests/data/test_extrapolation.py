"""What a table's model predicts outside its training range."""

import datetime

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch
from harness import train

import mlplab
from mlplab.nn.trend import Trend


def fit(folder, frame, *overrides):
    frame.write_csv(folder / "rows.csv")
    result = train(
        folder / "run", "dataset=table", f"dataset.path={folder / 'rows.csv'}", "dataset.target=y", *overrides
    )
    return mlplab.load(folder / "run"), result


def line(rows=400):
    random = np.random.default_rng(0)
    x, other = random.uniform(20, 70, (2, rows))
    return pl.DataFrame({"x": x, "other": other, "y": 5 - 2 * x + random.normal(0, 2, rows)})


@pytest.mark.parametrize("recipe", ["", "model.hidden=[]", "model=mlp model.hidden=[]"])
def test_a_line_is_followed_and_then_bounded(tmp_path, recipe):
    model, _ = fit(tmp_path, line(), "folds=3", *recipe.split())
    x = np.array([-30.0, 45, 120, 1e6, 1e12])
    predicted = model.predict({"x": x, "other": [45.0] * 5})["prediction"].to_numpy()
    np.testing.assert_allclose(predicted[:3], 5 - 2 * x[:3], atol=8)
    assert predicted[4] == pytest.approx(predicted[3], abs=0.1)
    assert predicted[4] > -500
    if not recipe:
        model.export(tmp_path / "model.onnx")
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        np.testing.assert_allclose(session.run(None, {"x": x, "other": np.full(5, 45.0)})[0], predicted, rtol=1e-4)


def test_no_hidden_layer_is_linear_even_where_the_target_is_not(tmp_path):
    model, _ = fit(tmp_path, line().with_columns(y=pl.col("x") ** 3), "model.hidden=[]", "folds=1", "+head.clip=false")
    steps = model.predict({"x": np.linspace(0, 100, 11), "other": [45.0] * 11})["prediction"].diff().drop_nulls()
    assert steps.to_list() == pytest.approx([steps[0]] * 10, rel=1e-3)


def test_a_trend_over_dates_goes_on_into_the_test_rows(tmp_path):
    random, days = np.random.default_rng(0), np.arange(500)
    dates = [datetime.date(2021, 6, 1) + datetime.timedelta(int(day)) for day in days]
    frame = pl.DataFrame({"day": dates, "y": 40 + 0.5 * days + 5 * (days % 7 == 0) + random.normal(0, 2, 500)})
    assert fit(tmp_path, frame, "dataset.time=day")[1]["test"]["rmse"] < 5


def test_only_straight_effects_get_a_slope():
    numbers = torch.rand(3000, 5, generator=torch.Generator().manual_seed(0)) * 2 - 1
    straight, saturating, bowl, step, _ = numbers.T
    noise = 0.1 * torch.randn(3000, generator=torch.Generator().manual_seed(1))
    targets = 2 * straight + (6 * saturating).tanh() + bowl**2 + step.sign() + noise
    trend = Trend([False] * 5, 1)
    trend.fit(numbers, torch.empty(3000, 0), targets[:, None])
    assert trend.slopes[:, 0].tolist() == [pytest.approx(2, abs=0.1), 0, 0, 0, 0]


def test_a_column_in_two_units_keeps_its_slope():
    x = torch.linspace(-1, 1, 500)[torch.randperm(500, generator=torch.Generator().manual_seed(0))]
    trend = Trend([False] * 2, 1)
    trend.fit(torch.stack([x, x], 1), torch.empty(500, 0), 3 * x[:, None])
    assert trend.slopes.sum().item() == pytest.approx(3, abs=0.01)


def test_a_few_placeholders_do_not_hide_a_cell_outside_the_range(tmp_path):
    rows = line().with_columns(x=pl.when(pl.int_range(pl.len()) < 3).then(-999).otherwise("x"))
    model, _ = fit(tmp_path, rows, "folds=1", "trainer.max_epochs=1")
    assert next(model.batches({"x": [-999.0, 75, 200], "other": [45.0] * 3})).outside == {"x": 1}
