"""Codes, durations and zones in a trained run: every way of predicting agrees, and format 1 keeps its reading."""

import datetime as dt
import io
import json
from zoneinfo import ZoneInfo

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from harness import mlplab, record, train

from mlplab import load
from mlplab import train as train_in_process
from mlplab.data.table.datamodule import Table
from mlplab.inference.http_rows import JsonRows

QUICK = ("dataset=table", "dataset.target=y", "model.hidden=8", "folds=1", "trainer.max_epochs=2", "speed.fast=false")
STEPS = np.arange(120)
CLOCKS = [dt.datetime(2024, 1, 1) + dt.timedelta(hours=53 * step) for step in STEPS.tolist()]
ROWS = pl.DataFrame(
    {
        "version": ["2.1", "2.10", "beta"] * 40,
        "postcode": ["06302", "12682"] * 60,
        "start": [f"{step % 24:02}:30" for step in STEPS],
        "at": [str(clock.replace(tzinfo=ZoneInfo("Europe/Berlin"))) for clock in CLOCKS],
        "month": ["Aug-24", "Sep-24", "Jan-25"] * 40,
        "uric_acid": STEPS * 37 % 1009,
        "y": ["1.1", "1.10", "1.2", "1.1"] * 30,
    }
)
FORMAT_1_HASH = "7e1a2b62d633c634"  # what the release of format 1 stored for these rows


@pytest.fixture
def path(tmp_path):
    ROWS.write_csv(tmp_path / "rows.csv")
    return tmp_path / "rows.csv"


def test_every_way_of_predicting_agrees(tmp_path, path):
    train(tmp_path / "run", *QUICK, f"dataset.path={path}")
    model = load(tmp_path / "run")
    expected = model.predict(path)
    assert expected.columns[1:] == ["probability_1.1", "probability_1.10", "probability_1.2"]
    assert expected["prediction"].dtype == pl.String

    printed = pl.read_csv(io.StringIO(mlplab("predict", tmp_path / "run", path).ok().out))
    frame = pd.read_csv(path)
    frame = frame.assign(at=pd.to_datetime(frame["at"], utc=True), start=pd.to_timedelta(frame["start"] + ":00"))
    sent = JsonRows(model).read(json.dumps({"rows": ROWS.to_dicts()}).encode())
    mlplab("export", tmp_path / "run", "--output", tmp_path / "model.onnx").ok()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    epoch, day = np.datetime64("1970-01-01"), np.timedelta64(1, "D")
    feed = {name: ROWS[name].to_numpy() for name in ("version", "postcode")} | {
        "start": STEPS % 24 * 3600 + 1800.0,
        "at": (np.array(CLOCKS, "datetime64[s]") - epoch) / day,
        "month": (np.array(["2024-08", "2024-09", "2025-01"] * 40, "datetime64[D]") - epoch) / day,
        "uric_acid": ROWS["uric_acid"].to_numpy().astype(float),
    }
    for got in (
        printed[:, 1:],
        model.predict(frame).iloc[:, 1:],
        model.values(sent.values),
        session.run(None, feed)[1],
    ):
        np.testing.assert_allclose(got, expected[:, 1:], atol=1e-5)
    assert json.loads(session.get_modelmeta().custom_metadata_map["zones"])["at"] == "Europe/Berlin"


def test_a_run_of_format_1_keeps_its_reading_of_the_file(tmp_path, path):
    run = tmp_path / "run"
    train_in_process([*QUICK, f"dataset.path={path}", "+dataset.format_1=true", f"hydra.run.dir={run}"], verbose=False)
    stored = record(run)
    assert stored["data_hash"] == FORMAT_1_HASH != Table(path, "y").rows.digest
    mlplab("report", run).ok()
    mlplab("train", f"resume={run}", "trainer.max_epochs=3").ok()
    assert record(run)["epochs"] == 3
    ROWS[1:].write_csv(path)
    mlplab("train", f"resume={run}").refused("data has changed")
