"""What a column is taken to mean: codes and amounts, ids and measurements, durations, dates and zones."""

import datetime as dt
import json
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from mlplab.data.table.datamodule import Table
from mlplab.errors import UserError
from mlplab.inference.frames import to_frame
from mlplab.tables.encoding import encode_inputs
from mlplab.tables.schema import Column, Schema

N = 240
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=N).round(3)
SHUFFLED = RANDOM.permutation(N)
FILTERED = np.sort(RANDOM.choice(400, N, replace=False))
SPARSE = RANDOM.choice(10**6, N, replace=False)


def cycle(*cells):
    return [cells[at % len(cells)] for at in range(N)]


@pytest.fixture
def read(tmp_path):
    """Save columns, beside `noise` and the target `y`, and read them as training does."""

    def table(columns, ending="csv", **settings):
        frame = pl.DataFrame({**columns, "noise": NOISE, "y": columns.get("y", NOISE[::-1])})
        getattr(frame, f"write_{ending.replace('xlsx', 'excel')}")(tmp_path / f"rows.{ending}")
        return Table(tmp_path / f"rows.{ending}", "y", **settings)

    return table


def names(data):
    return [column.name for column in data.schema.inputs]


def first(data, rows=N):
    return data.rows.inputs[:rows, 0].tolist()


def later(data, cells):
    """Encode later cells of the first column, under the schema as it is stored."""
    column = Schema.from_json(json.loads(data.schema.json_text)).inputs[0]
    schema = Schema((column,), ())
    return encode_inputs(schema, to_frame({column.name: cells}, schema)).values[:, 0].tolist()


def said(data):
    return " ".join(data.description().split())


def days(*moments):
    return [(np.datetime64(moment) - np.datetime64("1970-01-01")) / np.timedelta64(1, "D") for moment in moments]


@pytest.mark.parametrize(
    "labels",
    [
        ("401.1", "401.10", "V58", "E93"),
        ("2.1", "2.10", "2.2", "2.20"),
        ("250", "250.0", "250.00"),
        (*(f"1.{minor}" for minor in range(1, 14)), "nightly"),
        ("1", "01", "001"),
        ("008.45", "250.01", "401.9"),
        ("'06302", "'12682", "'00501"),
        ("1E3", "1000", "A7"),
        ("06302", "12682", "00501"),
        ("01", "02", "03", "12"),
        ("9007199254740992", "9007199254740993", "9007199254740994"),
    ],
)
def test_codes_are_distinct_categories_and_classes(read, labels):
    data = read({"x": cycle(*labels), "y": cycle(*labels)})
    assert set(data.schema.inputs[0].categories) == set(data.schema.classes) == set(labels)
    assert len(set(later(data, labels))) == len(labels)


def test_a_rare_code_is_not_merged_into_a_common_one(read):
    data = read({"x": ["2.1", *cycle("2.10", "beta")[1:]], "y": ["aa"] * 2 + cycle("AA", "Aa")[2:]}, test_size=0)
    assert data.schema.classes == ("AA", "Aa", "aa")
    assert first(data, 3) == later(data, ["2.1", "beta", "2.10"]) == [0, 2, 1]


def test_a_later_code_matches_only_as_a_program_would_respell_it(read):
    data = read({"x": cycle("1", "2.1", "007", "beta")})
    assert later(data, ["1.0", "7", "2.10", "07"]) == [0, 2, 4, 4]
    assert later(data, [1.0, 2.1, 7]) == [0, 1, 2]
    with pytest.raises(UserError, match=r"cannot tell '2.1', '2.10' apart"):
        later(read({"x": cycle("2.1", "2.10", "3")}), [2.1])


@pytest.mark.parametrize(
    "cells",
    [
        [f"{value:.2f}" for value in cycle(1.5, 2.25, 3)],
        [f"{at % 20 / 10 + 1:.{1 + at // 120}f}" for at in range(N)],
        [format(1 + at % 13 / 10, ".2f" if at < 120 else "g") for at in range(N)],
        cycle("08.40", "12.25", "05.00"),
        cycle("0", "0.00", "5", "5.0", "12.5"),
        ["07", *cycle("3", "8", "15")[1:]],
    ],
)
def test_amounts_stay_amounts_however_they_are_formatted(read, cells):
    assert first(read({"x": cells})) == list(map(float, cells))


@pytest.mark.parametrize(("ending", "width"), [("csv", 6), ("parquet", 1)])
def test_padded_or_typed_digits_that_hardly_recur_are_amounts(read, ending, width):
    values = RANDOM.integers(200, size=N).tolist()
    cells = [f"{value:0{width}}" for value in values]
    data = read({"x": cells, "y": cells}, ending)
    assert first(data) == data.rows.targets[:, 0].tolist() == values


def test_many_versions_with_twins_are_codes(read):
    versions = [f"1.{minor}" for minor in range(25)] + [f"2.{minor}" for minor in range(15)]
    assert set(read({"x": cycle(*versions)}).schema.inputs[0].categories) == set(versions)


def test_zero_and_one_in_three_formats_are_two_classes(read):
    assert len(read({"y": cycle("0", "0.0", "0.00", "1", "1.0", "1.00")}).schema.classes) == 2


def test_classes_that_differ_in_case_alone_are_pointed_out(read):
    assert "'M', 'm' differ only in case" in said(read({"y": ["m"] * 2 + cycle("M", "F")[2:]}))


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["10", "25", "300"])])
def test_digits_typed_as_labels_are_labels(read, dtype):
    cells = pl.Series(cycle("10", "25", "300"), dtype=dtype)
    data = read({"x": cells, "y": cells}, "parquet")
    assert data.schema.inputs[0].categories == data.schema.classes == ("10", "25", "300")


def test_what_pandas_saves_in_parquet_is_believed(tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"code": pd.Categorical(cycle(10, 25, 300)), "y": NOISE}, index=SPARSE)
    frame.to_parquet(tmp_path / "rows.parquet")
    (column,) = Table(tmp_path / "rows.parquet", "y").schema.inputs
    assert (column.name, column.categories) == ("code", ("10", "25", "300"))


@pytest.mark.parametrize(
    "name", ["", "Unnamed: 0", "Unnamed: 0.1", "__index_level_0__", "...1", "X", "index", "row_nr"]
)
@pytest.mark.parametrize("index", [SHUFFLED, FILTERED + 1, SPARSE], ids=["shuffled", "filtered", "sampled"])
def test_a_saved_index_is_no_input(read, name, index):
    assert names(read({name: index, "y": index > np.median(index)})) == ["noise"]


def test_the_index_of_joined_tables_is_no_input(read):
    for name in ("", "index"):
        assert names(read({name: np.arange(N) % 80})) == ["noise"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, SPARSE) for name in ("Reynolds number", "Reynolds No.", "uric_acid", "LIPID", "price index")),
        ("Reynolds number", np.sort(SPARSE)),
        ("mass number", SHUFFLED + 20),
        ("temperature", SHUFFLED),
        ("temperature", np.arange(N) + 500),
    ],
)
def test_a_measurement_is_an_input_and_the_doubt_is_said(read, name, values):
    data = read({name: values, "y": np.abs(values - values.mean()) + NOISE})
    assert names(data) == [name, "noise"]
    assert f"{name} predicts the target and is used. If it is an id, set dataset.drop=" in said(data)
    assert "predicts" not in said(read({name: values}))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, SPARSE) for name in ("uid", "studentid", "SK_ID_CURR")),
        ("CustomerID", SPARSE),
        ("account_number", SPARSE),
        ("Sample No", np.arange(N) + 1001),
        ("step", np.arange(N)),
    ],
)
def test_an_id_is_left_out_and_named_if_it_predicts(read, name, values):
    data = read({name: values, "y": values > np.median(values)})
    assert names(data) == ["noise"]
    assert f"{name} is left out, but predicts the target. If it is a measurement, set dataset.numbers=" in said(data)
    assert "predicts" not in said(read({name: values}))


def test_a_coordinate_is_not_the_index_that_r_saved(read):
    assert names(read({"X": SPARSE, "Y": SPARSE[::-1]})) == ["X", "Y", "noise"]


def test_the_time_column_is_no_id(read):
    assert names(read({"step": np.arange(N)}, time="step")) == ["step", "noise"]


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (("18:40", "06:05", "0:00:30"), (67_200, 21_900, 30)),
        (("6:40 PM", "12:05 am", "12:00:30 p.m."), (67_200, 300, 43_230)),
        (("0 days 01:00:00", "2 days 00:00:01.5", "-1 days +23:00:00"), (3600, 172_801.5, -3600)),
        (("1:00:00", "1 day, 2:00:00", "-0:30:00"), (3600, 93_600, -1800)),
        (("1h 30m", "45 min", "2 hours, 5 seconds", "0"), (5400, 2700, 7205, 0)),
        (("PT1H30M", "P2D", "P1DT0.5S"), (5400, 172_800, 86_400.5)),
        (("45:30", "59:59", "1:02:10"), (2730, 3599, 3730)),
        (("23:10", "18:05", "1:02:10"), (1390, 1085, 3730)),
        (("18h40", "6h05", "0h01"), (67_200, 21_900, 60)),
        (("1:23.5", "1:24.25", "0:59.0"), (83.5, 84.25, 59)),
    ],
)
def test_durations_and_clock_times_are_seconds(read, cells, seconds):
    data = read({"x": cycle(*cells)})
    deltas = [dt.timedelta(seconds=value) for value in seconds]
    assert first(data, len(cells)) == list(seconds)
    for form in (cells, seconds, deltas, pd.Series(deltas), pl.Series(deltas), np.array(deltas, "timedelta64[ns]")):
        assert later(data, form) == list(seconds)
    with pytest.raises(UserError, match="row 2: 'soon' is not a time or a duration"):
        later(data, [None, "soon"])


@pytest.mark.parametrize("cells", [("1D", "7D", "3M", "6M"), ("10d", "20d", "3m"), ("2H", "3D", "4S")])
def test_a_digit_and_a_letter_may_be_a_code(read, cells):
    assert set(read({"x": cycle(*cells)}).schema.inputs[0].categories) == set(cells)


def test_a_clock_with_two_readings_is_said_and_can_be_set(read):
    paces = {"x": cycle("4:30", "5:10", "12:00")}
    assert "+dataset.clock=m:ss" in said(read(paces))
    data = read(paces, clock="m:ss")
    assert first(data, 3) == later(data, ["0:04:30", "310", "12 min"]) == [270, 310, 720]
    assert "dataset.clock" not in said(data) + said(read({"x": cycle("04:30", "05:10", "12:00")}))


@pytest.mark.parametrize("ending", ["parquet", "xlsx"])
def test_typed_times_are_seconds(read, ending):
    times = dt.time(18, 40), dt.time(0, 0, 30), dt.time(6), dt.time(0)
    data = read({"x": cycle(*times)}, ending)
    assert first(data, 4) == later(data, times) == later(data, pd.Series(times)) == [67_200, 30, 21_600, 0]


def test_a_duration_can_be_the_target(read):
    waits = [dt.timedelta(minutes=int(minutes)) for minutes in SHUFFLED]
    for data in (read({"y": waits}, "parquet"), read({"y": list(map(str, waits))})):
        assert data.rows.targets[:, 0].tolist() == (60 * SHUFFLED).tolist()
        assert "(0 to 14,340 seconds)" in said(data)


MONTHS = ("2023-01-01", "2024-07-01", "2024-10-01")


@pytest.mark.parametrize(
    ("cells", "moments"),
    [
        (("20230101", "20240701", "20241001"), MONTHS),
        (("20230101.0", "20240701.0", "20241001.0"), MONTHS),
        (("202301", "202407", "202410"), MONTHS),
        (("2023-01", "2024-07", "2024-10"), MONTHS),
        (("Jan-23", "Jul-24", "Oct-24"), MONTHS),
        (("2023M01", "2024M07", "2024M10"), MONTHS),
        (("2023q1", "3Q24", "Q4 24"), MONTHS),
        (("Jan2023", "Jul/2024", "10-2024"), MONTHS),
        (("2024071710", "2024010100", "2024100123"), ("2024-07-17T10:00", "2024-01-01", "2024-10-01T23:00")),
        (("2023Q1", "2024Q3", "2024Q4"), MONTHS),
        (("Q1 2023", "Q3 2024", "2024-Q4"), MONTHS),
        (("2020-W53", "2025-W01"), ("2020-12-28", "2024-12-30")),
        (("20240717T103000", "20240101T000000"), ("2024-07-17T10:30", "2024-01-01")),
        (("20240717T1030", "20240101 00:00:00"), ("2024-07-17T10:30", "2024-01-01")),
        (("20240717T103000Z", "20240101T000000Z"), ("2024-07-17T10:30", "2024-01-01")),
        (("20240717103000", "20240101000000", "20241001000000"), ("2024-07-17T10:30", "2024-01-01", "2024-10-01")),
        (("2024-07-17 10:30:00 CEST", "2024-01-01 00:00:00 CET"), ("2024-07-17T10:30", "2024-01-01")),
    ],
)
def test_compact_dates_months_and_quarters_are_dates(read, cells, moments):
    data = read({"x": cycle(*cells)})
    assert first(data, len(cells)) == later(data, cells) == later(data, moments) == pytest.approx(days(*moments), 1e-12)


def test_a_compact_date_may_come_as_a_number(read):
    data = read({"x": cycle(20230101, 20240701, 20241001)}, "parquet")
    assert first(data, 3) == later(data, [20230101, 20240701, 20241001]) == days(*MONTHS)


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "Europe/London", "Chile/Continental"])
@pytest.mark.parametrize("typed", [False, True])
def test_the_hour_is_the_local_one_however_a_moment_is_written(read, zone, typed):
    bare = [dt.datetime(2024, 1, 1, 10) + dt.timedelta(2 * at) for at in range(N)]
    aware = [moment.replace(tzinfo=ZoneInfo(zone)) for moment in bare]
    utc = [moment.astimezone(dt.UTC) for moment in aware]
    data = read({"x": aware}, "parquet") if typed else read({"x": list(map(str, aware))})
    assert first(data) == pytest.approx(days(*bare), 1e-12)
    texts = [moment.strftime("%Y-%m-%dT%H:%M:%SZ") for moment in utc]
    fixed = pd.Series(utc).dt.tz_convert(dt.timezone(dt.timedelta(hours=-9)))
    for form in (
        bare,
        list(map(str, bare)),
        aware,
        utc,
        texts,
        pd.Series(aware),
        pd.Series(utc),
        pl.Series(utc),
        fixed,
    ):
        assert later(data, form) == first(data)


def test_zeros_and_nines_among_compact_dates_are_blanks(read):
    data = read({"x": cycle(20230101, 20240701, 20241001, 0, 99999999)})
    assert first(data, 5) == pytest.approx([*days(*MONTHS), np.nan, np.nan], nan_ok=True)


def test_another_zones_abbreviation_is_refused(read):
    zone = ZoneInfo("America/New_York")
    data = read({"x": [str(dt.datetime(2024, 1, 1, 10, tzinfo=zone) + dt.timedelta(2 * at)) for at in range(N)]})
    assert later(data, ["2024-02-01 10:00 EST"]) == pytest.approx(days("2024-02-01T10"))
    with pytest.raises(UserError, match="names another zone"):
        later(data, ["2024-02-01 07:00 PST"])


def test_a_signed_and_dated_table_has_no_notes_for_classes_unless_its_run_is_of_format_1(tmp_path):
    rows = "".join(f"{'ab'[at % 2]},{at % 7},{NOISE[at]}\n" for at in range(N))
    (tmp_path / "rows.csv").write_text(f"y,u,v\n{rows}Checked by Ann,,\n2024-05-01,,\n")
    assert Table(tmp_path / "rows.csv", "y").schema.classes == ("a", "b")
    assert len(Table(tmp_path / "rows.csv", "y", format_1=True).read()) == N + 2


def test_summer_time_keeps_its_clock_after_a_winter_of_training(read):
    data = read({"x": cycle("2024-01-01 10:00+01:00", "2024-01-02 11:00+01:00")})
    assert later(data, ["2024-07-01 12:00+02:00", "2024-01-05 11:00Z"]) == days("2024-07-01T12", "2024-01-05T12")


def test_rows_from_several_zones_keep_their_own_clocks_and_are_split_by_the_true_time(read):
    data = read({"x": cycle("2024-01-01 12:00+09:00", "2024-01-01 06:00-05:00", "2024-01-01 00:00+01:00")}, time="x")
    assert first(data, 3) == days("2024-01-01T12", "2024-01-01T06", "2024-01-01T00")
    assert set(data.test_rows % 3) == {1}


def test_a_column_stored_without_the_newer_fields_is_read_as_it_was():
    stored = {"name": "a", "kind": "date"}, {"name": "b", "kind": "category", "categories": ["2.1", "beta"]}
    rows = pl.DataFrame({"a": ["1970-01-02 09:00+09:00"], "b": ["2.10"]})
    assert encode_inputs(Schema(tuple(map(Column.from_json, stored)), ()), rows).values.tolist() == [[1, 0]]


def test_cells_that_are_replaced_are_named(read):
    wide = {f"x{at}": NOISE + at for at in range(20)}
    data = read(
        {**wide, "z": ["inf", "n/a", None, *map(str, NOISE[3:])], "town": ["PARIS", *cycle("Paris", "Rome")[1:]]}
    )
    assert "as blank z (2: 'inf', 'n/a')" in said(data)
    assert "respelled town ('PARIS')" in said(data)
