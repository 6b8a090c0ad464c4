"""dataset=series through the real commands."""

import datetime as dt
import io
import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from fastapi.testclient import TestClient
from harness import mlplab, record, train
from polars.testing import assert_frame_equal
from weights import checkpoint, saved_weights

from mlplab import UserError, load
from mlplab.data import Series
from mlplab.inference.server import create_app

WEEK = np.array([140, 100, 100, 100, 100, 100, 140])  # from Sunday
SUNDAY = np.datetime64("2023-01-01")
SMALL = ("model.hidden=32", "folds=2", "trainer.max_epochs=8")
PANEL = ("dataset.target=units", "dataset.group=shop", "dataset.horizon=7", "dataset.known=offer")


def shops(count, days, seed, ahead=0):
    """Shops of very different sizes and starts. An offer adds half, and a region sets the weekly pattern's sign."""
    random, parts = np.random.default_rng(seed), []
    for number in range(count):
        day = np.arange(random.integers(days // 2), days + ahead)
        offer, week = random.random(len(day)) < 0.2, WEEK if number % 2 else 240 - WEEK
        units = 10 ** random.uniform(-2, 3) * week[day % 7] * (1 + offer / 2) * random.normal(1, 0.03, len(day))
        own = {"shop": f"shop {seed}-{number}", "day": SUNDAY + day, "region": "ab"[number % 2], "offer": offer * 1}
        parts.append(pl.DataFrame(own | {"rain": random.random(len(day)).round(2), "units": units}))
    return pl.concat(parts)


def without_future(rows, days):
    return rows.with_columns(units=pl.when(pl.col("day") < (SUNDAY + days).item()).then("units"))


def train_on(rows, folder, *overrides):
    rows.write_csv(path := folder.with_suffix(".csv"))
    return train(folder, "dataset=series", f"dataset.path={path}", *overrides)


def ahead(run, rows, *options):
    rows.write_csv(path := run.with_name("given.csv"))
    result = mlplab("predict", run, path, "--ahead", *options).ok()
    return pl.read_csv(io.StringIO(result.out), try_parse_dates=True), result.err


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("shops") / "run", shops(30, 200, seed=0)
    train_on(
        rows.sample(fraction=0.97, shuffle=True, seed=0), folder, *PANEL, *SMALL, "trainer.max_epochs=20", "report=true"
    )
    return folder


def test_new_shops_are_forecast_with_their_offers_and_bands(run):
    rows = shops(40, 200, seed=1, ahead=7)
    found, _ = ahead(run, without_future(rows, 200).sample(fraction=1, shuffle=True, seed=0), 7, "--interval", 0.8)
    assert found.columns == ["shop", "day", "prediction", "lower", "upper"]
    both = found.join(rows, on=["shop", "day"])
    assert both.height == found.height == 280 and both["day"].min() == (SUNDAY + 200).item()
    assert (both["prediction"] / both["units"] - 1).abs().mean() < 0.06  # without the offers it would be 0.1
    assert both["units"].is_between(both["lower"], both["upper"]).mean() == pytest.approx(0.8, abs=0.1)


def test_the_backtest_scores_are_those_of_its_forecasts(run):
    result, rows = record(run), pl.read_csv(run.with_suffix(".csv"), try_parse_dates=True)
    tested = pl.read_csv(run / "predictions.csv", try_parse_dates=True).filter(split="test")
    assert_frame_equal(rows[tested["row"]]["shop", "day"], tested["shop", "day"])
    assert tested["true"].to_list() == rows["units"][tested["row"]].to_list()
    changes = rows.join(rows.with_columns(pl.col("day") + dt.timedelta(7)), on=["shop", "day"], suffix="_before")
    changes = changes.select("shop", until="day", change=(pl.col("units") - pl.col("units_before")).abs())
    tested = tested.with_row_index().with_columns(origin=pl.col("day") - pl.duration(days="ahead"))
    scales = (
        tested.join(changes, on="shop")
        .filter(pl.col("until") <= pl.col("origin"))
        .group_by("index")
        .agg(pl.mean("change"))
    )
    tested = tested.join(scales, on="index")
    assert tested["origin"].n_unique() > 3

    def scores(own, column):
        errors = (own[column] - own["true"]).abs()
        smape = (200 * errors / (own[column] + own["true"])).mean()
        return pytest.approx([(errors / own["change"]).mean(), smape, (errors**2).mean() ** 0.5])

    def reported(own):
        return [own[name] for name in ("mase", "smape", "rmse")]

    assert reported(result["test"]) == scores(tested, "prediction")
    assert reported(result["references"]["seasonal naive"]) == scores(tested, "naive")
    assert reported(result["by_step"][2]["test"]) == scores(tested.filter(ahead=3), "prediction")
    assert result["test"]["mase"] < 0.5 * result["references"]["seasonal naive"]["mase"]
    page = (run / "report.html").read_text()
    assert all(words in page for words in ("Worst series", 'alt="forecasts"', "constant  region", "past      rain"))


def test_nothing_after_an_origin_reaches_the_backtest_and_the_saved_model_learns_it(tmp_path):
    rows, sizes = shops(6, 100, seed=0), ("dataset.test_size=14", "dataset.val_size=7", "trainer.max_epochs=2")
    is_later = pl.col("day") >= (SUNDAY + 79).item()
    changed = rows.with_columns(
        pl.when(is_later).then(-3 * pl.col(name)).otherwise(name).alias(name) for name in ("units", "offer", "rain")
    )
    last = pl.col("day") == pl.col("day").max()
    rows, changed = (
        own.with_columns(note=pl.when(last).then(pl.lit(word))) for own, word in ((rows, "shut"), (changed, "open"))
    )
    for name, own in (("a", rows), ("b", changed)):
        train_on(own, tmp_path / name, *PANEL, *SMALL, *sizes)
    for part in ("state_dict", "preprocessing"):
        one, other = (checkpoint(tmp_path / name)[part] for name in "ab")
        assert all(one[name].equal(other[name]) for name in one)
    one, other = (saved_weights(tmp_path / name) for name in "ab")
    assert not one["members.0.network.output.weight"].equal(other["members.0.network.output.weight"])


def test_python_onnx_and_the_server_give_the_commands_forecast(run, tmp_path):
    rows = without_future(shops(1, 200, seed=2, ahead=7), 200)
    expected, _ = ahead(run, rows, 7, "--interval", 0.8)
    assert_frame_equal(load(run).forecast(rows, interval=0.8), expected)

    client = TestClient(create_app(load(run)))
    body = {"rows": rows.cast({"day": str}).to_dicts()}
    served = client.post("/predict?ahead=7&interval=0.8", json=body).json()
    assert_frame_equal(pl.DataFrame(served["predictions"]).with_columns(pl.col("day").str.to_date()), expected)
    uploaded = client.post("/predict/file?ahead=7&interval=0.8", files={"file": ("rows.csv", rows.write_csv())})
    assert_frame_equal(pl.read_csv(uploaded.content, try_parse_dates=True), expected)
    by_row = [row["prediction"] for row in client.post("/predict", json=body).json()["predictions"]]
    assert by_row[0] is None and by_row[-7:] == pytest.approx(expected["prediction"], rel=1e-5)

    mlplab("export", run, "--interval", 0.8, "-o", tmp_path / "model.onnx").ok()
    session, last = onnxruntime.InferenceSession(tmp_path / "model.onnx"), rows.height - 8
    feed = {"region": np.array(["a"]), "day": np.array([(SUNDAY + 200).astype(float)])}
    for name in {own.name for own in session.get_inputs()} - set(feed):
        column, word, number = name.split("_")
        feed[name] = np.array([rows[column][last + (int(number) if word == "ahead" else 1 - int(number))]], dtype=float)
    assert pytest.approx(expected.drop("shop", "day").to_numpy(), rel=1e-4) == np.vstack(session.run(None, feed)).T


def test_short_series_are_forecast_and_what_is_missing_is_named(run):
    rows = without_future(shops(2, 200, seed=2, ahead=7), 200).filter(pl.col("day") >= (SUNDAY + 199).item())
    found, said = ahead(run, rows.drop("rain"), 7)
    ratios = found["prediction"] / rows.drop_nulls()["units"].to_numpy().repeat(7)
    assert ratios.is_between(0.3, 3).all() and "no rain" in said
    path = run.with_name("given.csv")
    mlplab("predict", run, path, "--ahead", 8).refused("offer", "shop 2-0", "2023-07-27")
    mlplab("predict", run, path, "--ahead", 8, "--interval", 0.8).refused("dataset.horizon=8")
    mlplab("predict", run, path, "--explain").refused("series")
    mlplab("drift", run, path).refused("evaluate")
    assert json.loads(mlplab("evaluate", run, run.with_suffix(".csv"), "--json").ok().out)["scores"]["mase"] < 0.5


def test_a_gap_is_a_blank_a_spike_is_named_and_any_order_will_do(tmp_path):
    noise, run = np.random.default_rng(0).normal(size=500), tmp_path / "run"
    rows = pl.DataFrame({"day": SUNDAY + np.arange(500), "visits": WEEK[np.arange(500) % 7] + noise})
    train_on(rows.reverse(), run, "dataset.target=visits", "model.hidden=64", "folds=2")
    expected = pytest.approx(WEEK[np.arange(500, 505) % 7], abs=4)
    found, said = ahead(run, pl.concat([rows[:-5], rows[-3:]]).reverse(), 5)
    assert found["prediction"].to_numpy() == expected and found["day"][0] == (SUNDAY + 500).item() and not said
    for at in (489, 499):
        found, said = ahead(run, rows.with_columns(rows["visits"].scatter(at, 9999)), 5)
        assert found["prediction"].to_numpy() == expected and f"9999 (day {SUNDAY + at})" in said
        rows = pl.read_csv(run.with_suffix(".csv"), try_parse_dates=True).reverse()


def test_a_holiday_may_be_a_mark_among_blanks(tmp_path):
    random = np.random.default_rng(0)
    is_holiday = np.append(random.random(400) < 0.1, [False, True])
    units = np.append(100 + 50 * is_holiday[:400] + random.normal(size=400), [np.nan] * 2)
    rows = pl.DataFrame(
        {"day": SUNDAY + np.arange(402), "holiday": np.where(is_holiday, 1, np.nan), "units": units}, nan_to_null=True
    )
    train_on(
        rows,
        tmp_path / "run",
        "dataset.target=units",
        "dataset.known=holiday",
        "dataset.horizon=2",
        "model.hidden=16",
        "folds=1",
    )
    assert ahead(tmp_path / "run", rows, 2)[0]["prediction"].to_list() == pytest.approx([100, 150], abs=10)


def test_an_index_a_negative_series_and_a_row_without_a_time_are_understood(run):
    model, rows = load(run), without_future(shops(2, 200, seed=2, ahead=7), 200)
    expected = model.forecast(rows)
    indexed = pd.DataFrame(rows.cast({"day": pl.Datetime}).to_dict(as_series=False)).set_index(["shop", "day"])
    assert_frame_equal(model.forecast(indexed), expected)
    plain = rows.drop_nulls().cast({"day": pl.Datetime}).to_dict(as_series=False)
    units = pd.DataFrame(plain).set_index(["shop", "day"])["units"]
    assert model.frame(units).columns == ["shop", "day", "units"]
    below = model.forecast(rows.with_columns(-pl.col("units")), interval=0.8)
    assert (below["prediction"] < 0).all() and (below["lower"] < below["prediction"]).all()
    untimed = rows.with_columns(day=pl.when(pl.col("units").is_not_null()).then("day"))
    assert_frame_equal(model.forecast(untimed), expected)


def test_a_trend_is_followed_from_an_offset(tmp_path):
    values = 1e6 + 3 * np.arange(300) + np.random.default_rng(0).normal(size=300)
    train_on(
        pl.DataFrame({"y": values}),
        tmp_path / "run",
        "dataset.target=y",
        "dataset.horizon=10",
        "model.hidden=32",
        "folds=1",
    )
    found = load(tmp_path / "run").forecast(values)
    assert found["step"].to_list() == list(range(1, 11))
    assert found["prediction"].to_numpy() == pytest.approx(1e6 + 3 * np.arange(300, 310), abs=4)


def test_intermittent_series_get_no_negative_forecast(tmp_path):
    random = np.random.default_rng(0)
    units = random.poisson(3, (20, 80)) * (random.random((20, 80)) < np.linspace(0, 0.9, 20)[:, None])
    rows = pl.DataFrame({"item": np.arange(20).repeat(80), "units": units.ravel()})
    train_on(
        rows,
        tmp_path / "run",
        "dataset.target=units",
        "dataset.group=item",
        "dataset.horizon=3",
        "model.hidden=32",
        "folds=1",
    )
    found = load(tmp_path / "run").forecast(rows, interval=0.9)
    assert found["lower"].min() >= 0 and found["prediction"][:3].max() < 0.3 and found["prediction"][-3:].mean() > 1.5


def dates(start, every, count=40, zone=None):
    size, unit = int(every.rstrip("moqywhd")), every.lstrip("0123456789")
    return (
        pl.Series([start] * count)
        .dt.replace_time_zone(zone)
        .dt.offset_by(pl.Series([f"{size * at}{unit}" for at in range(count)]))
    )


@pytest.mark.parametrize(
    ("times", "step", "season"),
    [
        (dates(dt.datetime(2020, 1, 31), "1mo").dt.month_end().dt.date(), "1 month", 12),
        (dates(dt.datetime(2019, 2, 28), "1mo").dt.date(), "1 month", 12),
        (dates(dt.datetime(2020, 1, 1), "30d").dt.date(), "30 days", 1),
        (dates(dt.datetime(2020, 1, 1), "1q").dt.date(), "3 months", 4),
        (dates(dt.datetime(1970, 1, 1), "1y").dt.date(), "1 year", 1),
        (dates(dt.datetime(2020, 1, 3), "1w").dt.date(), "1 week", 52),
        (dates(dt.datetime(2020, 1, 3), "4w", 30).dt.date(), "4 weeks", 13),
        (pl.Series(np.busday_offset("2024-01-01", np.arange(41))), "1 day, on 5 days", 5),
        (dates(dt.datetime(2024, 1, 1), "59m"), "59 minutes", 1),
        (dates(dt.datetime(2024, 1, 1), "15m"), "15 minutes", 96),
        (dates(dt.datetime(2024, 3, 30), "1h", zone="Europe/Berlin"), "1 hour", 24),
        (dates(dt.datetime(2024, 3, 10), "1d", zone="Europe/Berlin"), "1 day", 7),
        (pl.Series(range(1900, 2100, 5)), "5", 1),
        (pl.Series(np.arange(40) / 10), "0.1", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_step_and_the_season_are_inferred_through_gaps(tmp_path, times, step, season):
    rows = pl.DataFrame({"t": times, "y": np.random.default_rng(0).normal(size=len(times))})
    pl.concat([rows[:20], rows[22:-1]]).reverse().write_csv(tmp_path / "rows.csv")
    data = Series(tmp_path / "rows.csv", "y", "t")
    assert f"step      {step}" in data.description() and data.schema.series.season == season
    panel = data.rows.windows.panel
    assert np.flatnonzero(np.isnan(panel.values)).tolist() == [20, 21]
    following = panel.time_cells(np.zeros(1, dtype=int), panel.ends + 1)[0]
    assert following == (times[-1].date() if step == "1 day" else times[-1])


@pytest.mark.parametrize(
    ("first", "every", "following"),
    [(dt.datetime(2021, 1, 1), "1y", dt.date(2025, 1, 1)), (dt.datetime(2021, 1, 31), "1mo", dt.date(2021, 5, 31))],
)
def test_short_series_keep_their_calendar(tmp_path, first, every, following):
    times = pl.concat([dates(first, every, 4).dt.date()] * 10)
    pl.DataFrame({"id": np.arange(40) // 4, "t": times, "y": np.arange(40)}).write_csv(tmp_path / "rows.csv")
    panel = Series(tmp_path / "rows.csv", "y", group="id").rows.windows.panel
    assert panel.time_cells(np.zeros(1, dtype=int), panel.ends[:1] + 1)[0] == following


def test_times_that_make_no_series_are_refused(tmp_path):
    rows, path = shops(3, 60, seed=0), tmp_path / "rows.csv"
    rows.write_csv(path)
    mlplab("train", "dataset=series", f"dataset.path={path}", "dataset.target=units").refused("dataset.group")
    one = rows.filter(shop="shop 0-0")["day", "units"]
    faults = {
        "dataset.step=row": one.with_columns(day=SUNDAY + np.cumsum(np.resize([7, 7, 7, 3], one.height))),
        "so far from the others": one.with_columns(one["day"].clone().scatter(3, dt.date(9999, 12, 31))),
        "Add rows": one[:5],
    }
    for words, faulty in faults.items():
        faulty.write_csv(path)
        with pytest.raises(UserError, match=words):
            Series(path, "units").setup()
    faults["dataset.step=row"].with_columns(dose=pl.lit("<0.5")).write_csv(path)
    assert "one row" in Series(path, "units", step="row").description()
    with pytest.raises(UserError, match="horizon"):
        Series(path, "units", step="row", horizon=90).setup()


def test_a_series_run_of_format_1_predicts_as_it_did_and_goes_on(tmp_path):
    run = shutil.copytree(Path(__file__).parent.parent / "runs" / "format_1" / "series_run", tmp_path / "run")
    expected = pl.read_csv(run / "expected.csv")
    assert_frame_equal(load(run).predict(run / "rows.csv"), expected[:-3], rel_tol=1e-5)
    assert_frame_equal(load(run).forecast(run / "rows.csv", 3).drop("step"), expected[-3:], rel_tol=1e-5)
    stored = record(run)
    mlplab("report", run, cwd=run).ok()
    mlplab("train", f"resume={run}", cwd=run).ok()
    assert record(run)["test"] == pytest.approx(stored["test"], rel=1e-4)
    assert load(run).forecast(run / "rows.csv", interval=0.5).columns == ["step", "prediction", "lower", "upper"]
