"""Files as people save them give the clean file's arrays, or a message that names the cause."""

import bz2
import csv
import datetime as dt
import gzip
import io
import lzma
import re
import subprocess
import sys
import unicodedata
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from mlplab.errors import UserError
from mlplab.tables import delimited, limits
from mlplab.tables.encoding import encode_inputs
from mlplab.tables.labelled import Choices, label_table
from mlplab.tables.notation import Notation
from mlplab.tables.options import ReadOptions
from mlplab.tables.reading import read_rows, read_table
from mlplab.tables.schema import Column, Schema, label_column, numeric_columns

HEADER = ["city", "balance", "visits", "joined", "churn"]
CITIES = ["Zürich", "São Paulo", "Köln, Süd"]
ROWS = [
    [
        CITIES[i % 3],
        None if i == 4 else (i * 773 % 5000 - 2000) * 1.25,
        i * 7 % 11,
        dt.date(2024, 1 + i % 12, 1 + i % 28),
        ["no", "yes"][i % 2],
    ]
    for i in range(30)
]


def text(rows=ROWS, header=HEADER, number=str, date=str, blank="", **dialect):
    spell = {float: number, dt.date: date, type(None): lambda _: blank}
    out = io.StringIO()
    writer = csv.writer(out, **{"lineterminator": "\n", **dialect})
    writer.writerows([header] if header else [])
    writer.writerows([spell.get(type(cell), str)(cell) for cell in row] for row in rows)
    return out.getvalue()


def saved(folder, content, name="rows.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def assert_same_as_clean(path, target="churn", options=None):
    options = options or ReadOptions()
    expected = [
        [[2, 1, 0][i % 3], np.nan if row[1] is None else row[1], row[2], (row[3] - dt.date(1970, 1, 1)).days]
        for i, row in enumerate(ROWS)
    ]
    table = label_table(read_table(path, options, [target]), Choices((target,)), options)
    np.testing.assert_array_equal(table.inputs, expected)
    np.testing.assert_array_equal(table.targets[:, 0], np.arange(30) % 2)
    assert table.schema.inputs[0].categories == tuple(sorted(CITIES))
    assert table.schema.classes == ("no", "yes")
    inputs = (label_column("city", sorted(CITIES)), Column("balance"), Column("visits"), Column("joined", "date"))
    schema = Schema(inputs, (label_column("churn", ["no", "yes"]),))
    (chunk,) = read_rows(path, schema, options)
    np.testing.assert_array_equal(encode_inputs(schema, chunk, Notation(options)).values, expected)


FORMS = {
    "clean": text(),
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "pipes": text(delimiter="|"),
    "decimal commas": text(delimiter=";", number=lambda value: str(value).replace(".", ",")),
    "quoted decimal commas": text(number=lambda value: str(value).replace(".", ",")),
    "thousands points": text(delimiter=";", number=german),
    "thousands commas": text(number="{:,.2f}".format),
    "thousands spaces": text(delimiter=";", number=lambda value: german(value).replace(".", "\u202f")),
    "bracketed negatives": text(number=lambda value: f"({-value})" if value < 0 else str(value)),
    "typeset minus": text(number=lambda value: str(value).replace("-", "\u2212")),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "crlf": text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "mixed line ends": text().replace("\n", "\r\n", 7),
    "no final newline": text().rstrip(),
    "padded": text(delimiter=";").replace(";", " ; "),
    "space before quotes": text(delimiter=";", quoting=csv.QUOTE_ALL).replace(";", ", "),
    "empty rows": text().replace("yes\n", "yes\n\n  \n,,,,\n", 2) + "\n\n",
    "title": "Customers, March\n\n" + text(),
    "title padded by a spreadsheet": "Customers,,,,\n,,,,\n" + text(),
    "title over decimal commas": "Kunden\n" + text(delimiter=";", number=german),
    "separator line": "sep=;\n" + text(delimiter=";"),
    "units row": text([["", "EUR", "per year", "", ""], *ROWS]),
    "totals row": text([*ROWS, ["Total", 99.5, 150, "", ""]]),
    "totals and averages": text([*ROWS, ["Total", 99.5, 150, "", ""], ["Average", 3.3, 5, "", ""]]),
    "total without a label": text([*ROWS, ["", "", sum(row[2] for row in ROWS), "", ""]]),
    "total and a note": text([*ROWS, ["All cities", "", sum(row[2] for row in ROWS), "", ""]]) + "Source: us,,,,\n",
    "underlined header": text([["-----"] * 5, *ROWS]),
    "currency code": text(number="EUR {}".format),
    "numbers kept as formulas": text(number='="{}"'.format),
    "numbers kept as text": text(number="'{}".format),
    "joined files": text(ROWS[:12]) + text(ROWS[12:]),
    "trailing separator": text(lineterminator=",\n"),
    "capital names": text(header=[name.upper() for name in HEADER]),
    "question mark": text(blank="?"),
    "space for missing": text(blank=" "),
    "spreadsheet error": text(blank="#DIV/0!"),
    "separate accents": unicodedata.normalize("NFD", text()),
    "day first": text(date="{:%d/%m/%Y}".format),
    "month first": text(date="{:%m/%d/%y}".format),
    "month names": text(date="{:%d %b %Y}".format),
    "times with an offset": text(date="{}T00:00:00+00:00".format),
    **{name: text().encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")},
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_form_gives_the_clean_result(tmp_path, form):
    assert_same_as_clean(saved(tmp_path, FORMS[form]))


@pytest.mark.parametrize("content", [text(header=None), text(header=None, delimiter=";", number=german)])
def test_no_header(tmp_path, content):
    assert_same_as_clean(saved(tmp_path, content), target="-1")


@pytest.mark.parametrize(("ending", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compressed_whole_and_cut_short(tmp_path, ending, module):
    packed = module.compress(text(delimiter="\t").encode("utf-16"))
    assert_same_as_clean(saved(tmp_path, packed, f"données 数据 [1]*.tsv.{ending}"))
    with pytest.raises(UserError, match="cannot be read"):
        read_table(saved(tmp_path, packed[:-30], f"cut.csv.{ending}"))


def test_zip_and_parquet(tmp_path):
    with zipfile.ZipFile(tmp_path / "rows.zip", "w") as archive:
        archive.writestr("rows.csv", text())
    assert_same_as_clean(tmp_path / "rows.zip")
    pl.DataFrame(ROWS, schema=HEADER, orient="row").write_parquet(tmp_path / "rows [1].parquet")
    assert_same_as_clean(tmp_path / "rows [1].parquet")


def workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return path


def test_excel_finds_the_sheet_and_the_header(tmp_path):
    sheets = {"Blank": [], "Notes": [["Read me"]], "Data": [["Customers"], [], HEADER, *ROWS[:9], [], *ROWS[9:]]}
    assert_same_as_clean(workbook(tmp_path / "book.xlsx", sheets))
    path = workbook(tmp_path / "two.xlsx", {"Old": [HEADER, *ROWS[:5]], "New": [HEADER, *ROWS]})
    with pytest.raises(UserError, match=r"Old, New.*dataset\.sheet"):
        read_table(path, expected=["churn"])
    assert_same_as_clean(path, options=ReadOptions(sheet="New"))


def test_excel_cells_keep_their_digits_and_words(tmp_path):
    rows = [["x", "code", "flag"], [1.5e-12, "007", True], [0.1234567890123, "NA", False], [3, "None", True]]
    assert read_table(workbook(tmp_path / "book.xlsx", {"Data": rows})).rows() == [
        ("1.5e-12", "007", "true"),
        ("0.1234567890123", "NA", "false"),
        ("3", "None", "true"),
    ]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("gb18030", ["城市", "年龄", "北京", "上海"]),
        ("big5", ["城市", "年齡", "臺北", "高雄"]),
        ("cp932", ["都市", "年齢", "東京", "さいたま"]),
        ("cp1251", ["город", "возраст", "Москва", "Казань"]),
    ],
)
def test_legacy_encodings(tmp_path, encoding, words):
    content = text([[words[2 + i % 2], i] for i in range(200)], words[:2])
    frame = read_table(saved(tmp_path, content.encode(encoding)))
    assert [*frame.columns, *frame[:2, 0]] == words


@pytest.mark.parametrize("word", ["München", "España"])
def test_a_guessed_code_page_is_printed_and_can_be_overridden(tmp_path, caplog, word):
    path = saved(tmp_path, text([[("other", word)[i % 2], i * 37.25] for i in range(40)], ["a", "b"]).encode("cp1252"))
    frame = read_table(path)
    (message,) = caplog.messages
    guess = re.fullmatch(r"rows\.csv is read as (\S+)\. .*dataset\.encoding.*", message)[1]
    assert frame[1, 0] == word.encode("cp1252").decode(guess)
    assert read_table(path, ReadOptions(encoding="cp1252"))[1, 0] == word
    assert caplog.messages == [message]


@pytest.mark.parametrize("encoding", ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_is_read_without_a_warning(tmp_path, caplog, encoding):
    assert read_table(saved(tmp_path, text().encode(encoding, "replace"))).columns == HEADER
    assert not caplog.messages


@pytest.mark.parametrize(
    ("word", "rows"),
    [(word, 400) for word in ("5 €", "1–2 years", "banker’s draft", "Überweisung", "café")]
    + [(word, 40) for word in ("Tromsø", "A Coruña", "£10 to £20", "Forlì", "München", "µg")],
)
def test_common_western_characters_need_no_setting(tmp_path, word, rows):
    content = text([[("other", word)[i % 2], i * 37.25] for i in range(rows)], ["a", "b"])
    assert read_table(saved(tmp_path, content.encode("cp1252")))[1, 0] == word


@pytest.mark.parametrize(("encoding", "sample"), [("cp1252", 2**20), ("utf-8", 2**20), ("utf-8", 1000)])
def test_an_accent_far_down_is_read(tmp_path, monkeypatch, encoding, sample):
    monkeypatch.setattr(delimited, "SAMPLE_BYTES", sample)
    content = "city,x\n" + "Bern,1\n" * 20_000 + "Zürich,2\n"
    assert read_table(saved(tmp_path, content.encode(encoding)))[-1, 0] == "Zürich"


@pytest.mark.parametrize(
    ("content", "message", "options", "first"),
    [
        ('x,y\n"1,234",a\n"5,678",b\n', r"'1,234' has two readings.*dataset\.decimal", {"decimal": "point"}, 1234),
        ("x;y\n" + "1.234;a\n5.670;b\n" * 3, r"dataset\.decimal", {"decimal": "comma"}, 1234),
        ("x,y\n" + "1.234,a\n950,b\n" * 5, r"dataset\.decimal", {"decimal": "point"}, 1.234),
        ("x,y\n01/02/1970,a\n03/02/1970,b\n", r"dataset\.date_format=day-first", {"date_format": "day-first"}, 31),
    ],
)
def test_ambiguous_file_names_the_setting_that_settles_it(tmp_path, content, message, options, first):
    path, options = saved(tmp_path, content), ReadOptions(**options)
    with pytest.raises(UserError, match=message):
        label_table(read_table(path), Choices(("y",)))
    assert label_table(read_table(path, options), Choices(("y",)), options).inputs[0, 0] == first


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "a,b\n", "no rows"),
        ("a.csv", "a,b,c\n1,2,3\n4,5,6\n7,8", "line 4 has 2 cells where the table has 3"),
        ("a.csv", "a,b\n1,2\n\n4,5,6\n7,8\n", "line 4 has 3 cells"),
        ("a.csv", "a,b\n1,2,3\n4,5,6\n", "line 2 has 3 cells"),
        ("a.csv", 'a,b\n1,x\n2,"y\n3,z\n', "line 3: a quote"),
        ("a.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "not a table"),
        ("a.parquet", "a,b\n1,2\n", "cannot be read"),
        ("a.xlsx", "a,b\n1,2\n", "workbook"),
    ],
)
def test_broken_file(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read_table(saved(tmp_path, content, name))


def test_wrong_path_and_wrong_encoding(tmp_path):
    path = saved(tmp_path, text().encode("cp1252"))
    with pytest.raises(UserError, match=r"Did you mean rows\.csv"):
        read_table(tmp_path / "row.csv")
    with pytest.raises(UserError, match=r"not utf-8 text.*dataset\.encoding"):
        read_table(path, ReadOptions(encoding="utf-8"))


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ("a,b\n" + "1,1\n" * 6 + "6,6\n", ["a", "b"], 7),
        ("a,b\n" + "1,1\n" * 6 + "Ann Lee,\n", ["a", "b"], 7),
        ("a,b,c\n1,2,x;y\n3,4,x;z\n", ["a", "b", "c"], 2),
        ("a,b,c\n1,2,x\ty\n3,4,x\n5,6,x\n", ["a", "b", "c"], 3),
        ("1,5;2,5;3\n2,5;1,0;4\n", ["column_0", "column_1", "column_2"], 2),
        ("a,b\n#1,2\n'tis,3\ndogs',4\n5\" disk,5\n", ["a", "b"], 4),
        ("country,2019,2020\nPeru,1.5,2\nChad,3.5,4\n", ["country", "2019", "2020"], 2),
        ("0,1,2\n0.5,0.3,1\n0.2,0.1,0\n", ["0", "1", "2"], 2),
        (",a,a\n0,1,2\n1,3,4\n", ["column_0", "a", "a_2"], 2),
        ("e,x,s\np,x,y\ne,b,s\n", ["column_0", "column_1", "column_2"], 3),
        ("?,?,3\n1,2,3\n4,5,6\n", ["column_0", "column_1", "column_2"], 3),
        ("Exported,Monday\na,b,c\n1,2,3\n4,5,6\n", ["a", "b", "c"], 2),
        ('x\n1\n""\n\n3\n', ["x"], 3),
        ("^a.*$,*\n1,2\n,\n3,4\n", ["[^a.*$]", "[*]"], 2),
    ],
)
def test_header_and_rows_of_small_files(tmp_path, content, columns, rows):
    frame = read_table(saved(tmp_path, content))
    assert (frame.columns, frame.height) == (columns, rows)


def test_columns_of_a_headerless_file_are_named_by_position(tmp_path):
    schema = Schema(numeric_columns("ab"), (Column("y"),), file_columns=("y", "id", "a", "b"))
    for content in ("9,007,1,2\n", "007,1,2\n", "1,2", "b,a\n2,1\n"):
        (chunk,) = read_rows(saved(tmp_path, content), schema)
        assert chunk.select("a", "b").rows() == [("1", "2")]
    with pytest.raises(UserError, match="no header and 5 columns, but the model takes 2: a, b"):
        list(read_rows(saved(tmp_path, "1,2,3,4,5\n"), schema))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.lists(st.text('ab1,;"\n é', max_size=6), min_size=2, max_size=2), max_size=30), st.sampled_from(",;\t")
)
def test_any_cells_survive_any_block_boundary(tmp_path_factory, cells, separator):
    rows = [[f"{at:03}", *(cell.lstrip(" ") for cell in row)] for at, row in enumerate(cells * 5)]
    path = saved(tmp_path_factory.mktemp("blocks"), text(rows, ["id", "p", "q"], delimiter=separator))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", 40)
        frame = pl.concat(
            read_rows(path, Schema(numeric_columns(["id", "p", "q"]), ()), ReadOptions(separator=separator))
        )
    assert frame.fill_null("").rows() == list(map(tuple, rows))


def test_later_chunks_keep_what_earlier_ones_showed(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)
    path = saved(tmp_path, "x;day\n1,5;31/01/1970\n" + "1,250;01/02/1970\n" * 300 + "oops;01/02/1970\n")
    schema, notation, seen = Schema((Column("x"), Column("day", "date", date_format="%m/%d/%Y")), ()), Notation(), []
    with pytest.raises(UserError, match="'x', data row 302: 'oops' is not a number"):
        for chunk in read_rows(path, schema):
            seen.append(encode_inputs(schema, chunk, notation).values)
    assert len(seen) > 5
    assert np.unique(np.concatenate(seen)[1:], axis=0).tolist() == [[1.25, 31]]


@pytest.mark.parametrize("last", ["0.5", "?", "unknown"])
def test_a_file_of_many_blocks_reads_like_a_file_of_one(tmp_path, monkeypatch, last):
    values = np.random.default_rng(0).normal(size=400)
    path = saved(tmp_path, text([[value, at % 2] for at, value in enumerate([*values.tolist(), last])], ["x", "y"]))
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 500)
    inputs = label_table(read_table(path), Choices(("y",))).inputs
    np.testing.assert_array_equal(inputs[:, 0], [*values, 0.5 if last == "0.5" else np.nan])


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("ROWS", 20, "limit of 20"), ("COLUMNS", 4, "limit of 4"), ("BYTES_PER_CELL", 10**12, "GB of memory")],
)
def test_limits(tmp_path, monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(UserError, match=message):
        read_table(saved(tmp_path, text()))


def test_reading_imports_no_heavy_library(tmp_path):
    script = (
        "import sys, mlplab.tables.labelled, mlplab.tables.reading as reading; reading.read_table(sys.argv[1]);"
        "assert not {'torch', 'lightning', 'hydra', 'pandas', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, saved(tmp_path, FORMS["semicolons"])], check=True)


XY = Schema(numeric_columns("xy"), ())


@pytest.mark.parametrize(
    ("content", "rows", "lines"),
    [
        ("x,y\n1,2\n,\n3,4\n", 2, "1 row, at line 3."),
        ('x,y\n1,"a\nb"\n,\n3,4\nx,y\n', 2, "2 rows, at line 4, 6."),
        ("x,y,z\n1,2,3\n\n , \n3,4,5\n\n", 2, "1 row, at line 4."),
        (",\n1,2\n3,4\n", 2, "1 row, at line 1."),
        ("x\n1\n\n3\n\n", 2, "1 row, at line 3."),
        ("x,y\n" + "1,2\n" * 500 + ",\n" + "1,2\n" * 500, 1000, "1 row, at line 502."),
    ],
)
def test_a_row_that_is_left_out_is_named_by_its_line(tmp_path, caplog, monkeypatch, content, rows, lines):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)
    assert sum(map(len, read_rows(saved(tmp_path, content), XY))) == rows
    (message,) = caplog.messages
    assert message.endswith(lines)


def test_a_workbook_names_its_titles_and_empty_rows_and_parquet_keeps_them(tmp_path, caplog):
    path = workbook(tmp_path / "book.xlsx", {"Data": [[], ["Sales"], ["x", "y"], [1, 2], [], [3, 4]]})
    assert read_table(path).height == 2
    assert "'Sales'" in caplog.messages[0] and caplog.messages[1].endswith("at row 5.")
    pl.DataFrame({"x": [1, None], "y": ["a", None]}).write_parquet(tmp_path / "rows.parquet")
    assert sum(map(len, read_rows(tmp_path / "rows.parquet", XY))) == 2


def test_a_stray_cell_that_fits_in_memory_is_not_taken_for_a_row(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", 1, 2])
        sheet.write(1_000_000, 1, ".")
    with pytest.raises(UserError, match="stray cell"):
        read_table(path)


def test_a_wide_workbook_is_read_and_a_formula_without_a_result_is_named(tmp_path, caplog):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, [f"x{at}" for at in range(1100)])
        sheet.write_row(1, 0, range(1100))
        sheet.write_formula("B2", "=A2", value="")
    assert read_table(path).row(0) == ("0", None, *map(str, range(2, 1100)))
    assert "cell B2" in caplog.text


@pytest.mark.parametrize("target", ["y", "kind"])
@pytest.mark.parametrize("notes", ["Made by Ann,,\nDraft,,\n", ",,\n,,See page 2\n", "Checked by,Ann,\n"])
def test_notes_below_a_short_table_are_left_out(tmp_path, caplog, notes, target):
    rows = [[at * 1.5, at % 5, "ab"[at % 2]] for at in range(12)]
    frame = read_table(saved(tmp_path, text(rows, ["y", "x", "kind"]) + notes), expected=[target])
    assert frame.rows() == [tuple(map(str, row)) for row in rows]
    assert "is a total or a note" in caplog.text


@pytest.mark.parametrize("state", ["hide", "very_hidden"])
def test_a_hidden_sheet_gives_way_to_the_visible_one(tmp_path, state):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        old, new = book.add_worksheet("Old"), book.add_worksheet("New")
        for sheet, value in ((old, 1), (new, 2)):
            sheet.write_column(0, 0, ["y", value])
        new.activate()
        getattr(old, state)()
    assert read_table(path, expected=["y"]).item() == "2"
    assert read_table(path, ReadOptions(sheet="Old"), ["y"]).item() == "1"


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("  1.5   -2  3\n 10.5    4  5 \n", [("1.5", "-2", "3"), ("10.5", "4", "5")]),
        ("a \tb\t\tc\n1\t2  3\n\t4 5\t \t6\n", [("1", "2", "3"), ("4", "5", "6")]),
        ('1.5  2\t"a b"\n3.5  4\t"c, d"\n', [("1.5", "2", "a b"), ("3.5", "4", "c, d")]),
        ("# a b\n1,5 2,5\n3,5 4\n", [("1,5", "2,5"), ("3,5", "4")]),
        ("home town\tn\nNew York\t1\nSan Jose\t2\n", [("New York", "1"), ("San Jose", "2")]),
        ("a\tb\tc\n1\t\t3\n4\t5\t6\n", [("1", None, "3"), ("4", "5", "6")]),
        ("a, b\n1, 2\n3, 4\n", [("1", " 2"), ("3", " 4")]),
        ("1 234\n5 678\n", [("1 234",), ("5 678",)]),
        ("net weight\n12 kg\n13 kg\n", [("12 kg",), ("13 kg",)]),
    ],
)
def test_spaces_divide_cells_only_where_nothing_else_does(tmp_path, content, rows):
    assert read_table(saved(tmp_path, content, "rows.data"), expected=["net weight"]).rows() == rows


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    folder = tmp_path / "lr=1" / "rows.parquet"
    parts = ["city=S%C3%A3o/part-2.parquet", "city=S%C3%A3o/part-10.parquet", "city=__HIVE_DEFAULT_PARTITION__/0"]
    for at, name in enumerate([*parts, "_temporary/part-0.parquet"]):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"x": [at if at else 0.5]}).write_parquet(folder / name)
    for name in ("_SUCCESS", "._SUCCESS.crc"):
        (folder / name).touch()
    assert read_table(folder).to_dict(as_series=False) == {"x": [0.5, 1, 2], "city": ["São", "São", None]}
    pl.DataFrame({"z": [1]}).write_parquet(folder / "other.parquet")
    with pytest.raises(UserError, match="differ in the columns"):
        read_table(folder)
    (folder / "_delta_log").mkdir()
    with pytest.raises(UserError, match="old rows"):
        read_table(folder)
