"""Trained on one spelling and given another: the same values, or a message that names the cure."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from mlplab.errors import UserError
from mlplab.tables.encoding import encode_inputs
from mlplab.tables.labelled import Choices, label_table, narrow_vocabularies
from mlplab.tables.notation import Notation
from mlplab.tables.options import ReadOptions
from mlplab.tables.reading import read_rows, read_table

RECENT = [dt.date(2023, 1, 1) + dt.timedelta(17 * at) for at in range(30)]
BIRTHS = [dt.date(1935 + 2 * at, 1 + at % 12, 1 + at % 28) for at in range(36)]


def days(*dates):
    return [(date - dt.date(1970, 1, 1)).days for date in dates]


def written(dates, pattern="%Y-%m-%d"):
    return [date.strftime(pattern) for date in dates]


def serials(dates):
    return [str((date - dt.date(1899, 12, 30)).days) for date in dates]


def trained(kinds=None, options=None, **columns):
    frame = pl.DataFrame(columns).with_columns(y=pl.int_range(pl.len()) % 2)
    return label_table(frame, Choices(("y",), kinds=kinds or {}), options)


def later(table, options=None, **columns):
    return encode_inputs(table.schema, pl.DataFrame(columns), Notation(options or ReadOptions())).values.T.tolist()


@pytest.mark.parametrize(
    "pattern",
    [
        *("%d%b%Y", "%d %b %y", "%a, %d %b %Y 00:00:00 GMT", "%A, %B %d, %Y", "%B %dth, %Y", "%d. %m. %Y"),
        *("%m/%d/%Y, 12:00:00 AM", "%Y-%m-%dT00:00:00.000Z", "%d.%m.%y", "%m/%d/%y"),
    ],
)
@pytest.mark.parametrize("dates", [RECENT, BIRTHS], ids=["recent", "births"])
def test_dates_are_the_same_days_in_either_direction(pattern, dates):
    table = trained(x=written(dates, pattern))
    assert table.inputs[:, 0].tolist() == days(*dates)
    assert later(table, x=written(dates)) == later(trained(x=written(dates)), x=written(dates, pattern))
    assert later(table, x=written(dates[:1], pattern)) == [days(dates[0])]


def test_a_short_year_gets_the_century_of_the_training_dates():
    assert later(trained(x=written(BIRTHS)), x=["31.01.28"]) == [days(dt.date(1928, 1, 31))]
    assert later(trained(x=written(RECENT)), x=["31.01.28"]) == [days(dt.date(2028, 1, 31))]


def test_serial_numbers_are_dates_once_the_user_says_so():
    table, spreadsheet = trained(x=written(RECENT)), ReadOptions(date_format="spreadsheet")
    with pytest.raises(UserError, match=r"'45322' is not a date.*--date-format spreadsheet"):
        later(table, x=[45322])
    assert later(table, spreadsheet, x=["45322", "45322,5", "2024-01-31"]) == [[19753, 19753.5, 19753]]
    table = trained({"date": ("x",)}, spreadsheet, x=serials(RECENT))
    assert later(table, x=serials(RECENT)) == later(table, x=written(RECENT, "%d/%m/%Y")) == [days(*RECENT)]
    with pytest.raises(UserError, match=r"training had numbers here.*dataset\.dates=x"):
        later(trained(x=serials(RECENT)), x=["2024-01-31"])


@pytest.mark.parametrize("pattern", ["%m.%d.%Y", "%y/%m/%d", "%Y-%d-%m"])
def test_a_format_named_in_training_holds_for_later_files(pattern):
    table, day = trained(None, ReadOptions(date_format=pattern), x=written(RECENT, pattern)), dt.date(2024, 2, 1)
    assert later(table, x=written([day], pattern)) == [days(day)]


def test_the_files_own_order_of_day_and_month_beats_the_training_files():
    table = trained(a=written(RECENT, "%d/%m/%Y"), b=written(RECENT, "%d/%m/%Y"))
    assert later(table, a=["01/02/1970"], b=["01/31/1970"]) == [[1], [30]]
    with pytest.raises(UserError, match="two readings"):  # another program wrote these
        later(table, a=["1/2/24"], b=["1/2/24"])
    notation = Notation()
    encode_inputs(table.schema, pl.DataFrame({"a": ["01/02/2024"], "b": [None]}), notation)
    with pytest.raises(UserError, match="row 2: '01/13/2024'"):
        encode_inputs(table.schema, pl.DataFrame({"a": ["01/13/2024"], "b": [None]}), notation)


def test_dates_that_a_spreadsheet_half_converted_are_refused():
    with pytest.raises(UserError, match="day and month swapped"):
        trained(x=[date.strftime("%Y-%d-%m" if date.day <= 12 else "%d/%m/%Y") for date in RECENT])


def test_a_share_is_not_taken_for_a_percentage():
    table = trained(x=[f"{at * 1.5}%" for at in range(30)])
    assert later(table, x=["0.5%", "12%"]) == later(table, x=[0.5, 12.0]) == [[0.5, 12]]
    assert later(table, x=["12"]) == [[12]]
    for share in ("0.12", 0.12):
        with pytest.raises(UserError, match="share or a percentage"):
            later(table, x=[share])


def test_small_percentages_need_no_sign():
    table = trained(x=[f"0.{10 + 3 * at}%" for at in range(30)])
    assert later(table, x=["0.80"]) == [[0.8]]
    with pytest.raises(UserError, match="share or a percentage"):
        later(table, x=["0.008"])


@pytest.mark.parametrize("word", ["Average", "Total"])
def test_a_last_row_with_a_known_category_is_no_total(tmp_path, word):
    table = trained(a=["Good", "Poor", word] * 6, b=[1.5, 2.5] * 9)
    (tmp_path / "rows.csv").write_text(f"a,b\nGood,3\nPoor,4\n{word},7\n")
    (chunk,) = read_rows(tmp_path / "rows.csv", table.schema)
    assert chunk["a"].to_list() == ["Good", "Poor", word]


def test_a_note_needs_no_separators(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n3,5\n8,1\n\nSource: billing system\n")
    assert read_table(tmp_path / "rows.csv").rows() == [("1", "2"), ("3", "5"), ("8", "1")]


@pytest.mark.parametrize("placeholder", [dt.date(9999, 12, 31), dt.date(1900, 1, 1)])
def test_a_placeholder_date_does_not_move_the_century(placeholder):
    table = trained(x=written([*RECENT, *[placeholder] * 40]))
    assert later(table, x=["14/03/21"]) == [days(dt.date(2021, 3, 14))]


@pytest.mark.parametrize("decimal", [None, "comma"])
@pytest.mark.parametrize("text", ["-", "Source: lab"])
def test_text_in_a_workbooks_column_leaves_its_numbers_true(tmp_path, decimal, text):
    with xlsxwriter.Workbook(tmp_path / "rows.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["a", 12.345, 950, 1.234, text])
        sheet.write_column("B1", ["b", 1, 2, 7])
    table, options = trained(a=[1.5, 2.25] * 9, b=[1.5, 2.25] * 9), ReadOptions(decimal=decimal)
    (chunk,) = read_rows(tmp_path / "rows.xlsx", table.schema, options)
    assert encode_inputs(table.schema, chunk, Notation(options)).values[:3, 0].tolist() == [12.345, 950, 1.234]


def test_whole_thousands_do_not_become_fractions():
    table = trained(x=[str(381_151 + 997 * at) for at in range(30)])
    with pytest.raises(UserError, match="two readings"):
        later(table, x=["381.151"])
    assert later(table, ReadOptions(decimal="comma"), x=["381.151"]) == later(table, x=["$381,151.00"]) == [[381_151]]
    assert later(table, x=["381151.0"]) == [[381_151]]
    table = trained(x=[381_151 + 997 * at for at in range(30)], z=[0.5, 2.0] * 15)
    assert later(table, x=["381.151"], z=["0,5"]) == later(table, x=["381,151"], z=["0.5"]) == [[381_151], [0.5]]
    with pytest.raises(UserError, match="two readings"):
        later(table, x=["381.151"], z=["0.5"])


@pytest.mark.parametrize("row", ["31.01.2024;1.250", "Monday;1.250 €"])
def test_dates_and_currencies_do_not_hide_a_thousands_point(tmp_path, row):
    (tmp_path / "rows.csv").write_text("day;x\n" + f"{row}\n" * 9)
    with pytest.raises(UserError, match="two readings"):
        read_table(tmp_path / "rows.csv")


@pytest.mark.parametrize("decimal", [None, "comma"])
def test_a_workbooks_true_numbers_have_one_reading(tmp_path, decimal):
    table, options = trained(a=["1,5", "2,25"] * 9, b=["1,5", "2,25"] * 9), ReadOptions(decimal=decimal)
    pl.DataFrame({"a": [1.234], "b": ["2,5"]}).write_excel(tmp_path / "rows.xlsx", position="B3")
    (chunk,) = read_rows(tmp_path / "rows.xlsx", table.schema, options)
    assert encode_inputs(table.schema, chunk, Notation(options)).values.tolist() == [[1.234, 2.5]]


def test_another_programs_word_for_a_blank_is_a_blank_as_in_training():
    cells = ["a", "b"] * 9 + [None, "NaN", "rare"]
    table = trained(x=cells)
    schema = narrow_vocabularies(table.schema, table.inputs, np.arange(len(cells)))
    encoded = encode_inputs(schema, pl.DataFrame({"x": [*cells, "NA", "#N/A"]}))
    np.testing.assert_array_equal(encoded.values[-5:, 0], [np.nan, np.nan, 2, np.nan, np.nan])
    np.testing.assert_array_equal(encoded.values[:-2], table.inputs)
    assert encoded.unknown == {"x": 1}
