"""Inferring kinds and tasks, and encoding later rows under the schema."""

import datetime as dt
import json

import numpy as np
import polars as pl
import pytest

from mlplab.errors import UserError
from mlplab.tables.encoding import encode_inputs, encode_targets
from mlplab.tables.labelled import Choices, label_table, narrow_vocabularies
from mlplab.tables.schema import Column, Schema, label_column, numeric_columns

N = 60
NAN = np.nan


def cycle(*cells):
    return [cells[at % len(cells)] for at in range(N)]


def labelled(columns, targets=("y",), **choices):
    return label_table(pl.DataFrame({"y": cycle("a", "b"), **columns}), Choices(targets, **choices))


def encoded(column, cells):
    result = encode_inputs(Schema((column,), ()), pl.DataFrame({column.name: cells}))
    return result.values[:, 0], result.unknown


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", cycle("1.5", " ", "NA", "-2"), "number"),
        ("x", [f"${at * 101:,}.50" for at in range(N)], "number"),
        ("x", [f"{at * 3} kg" for at in range(N)], "number"),
        ("x", ["unknown" if at % 3 else str(at * 1.5) for at in range(N)], "number"),
        ("year", [str(1950 + at) for at in range(N)], "number"),
        ("paid", [str(at * 37) for at in range(N)], "number"),
        ("x", cycle("0", "1", "2", "3+"), "category"),
        ("x", cycle("1st", "2nd", "3rd"), "category"),
        ("x", cycle("male", "female"), "category"),
        ("x", cycle("Yes", "No", None, "yes"), "boolean"),
        ("x", cycle(True, False, None), "boolean"),
        ("x", cycle("2024-01-31", "2024-02-01 10:30", None), "date"),
        ("x", cycle(dt.date(2024, 1, 31), dt.date(2024, 2, 1)), "date"),
        ("x", [str(at + 1) for at in range(N)], "id"),
        ("CustomerID", [str(at * 37) for at in range(N)], "id"),
        ("x", [f"K-{at}" for at in range(N)], "id"),
        ("x", [f"the parcel {at} came very late" for at in range(N)], "text"),
        ("x", cycle("7"), "constant"),
        ("x", cycle("same"), "constant"),
        ("x", cycle(None, "?"), "empty"),
        ("x", cycle([1], [2]), "other"),
    ],
)
def test_kind(name, cells, kind):
    table = labelled({name: cells})
    assert [column.kind for column in (*table.schema.inputs, *table.unused)] == [kind]
    assert Schema.from_json(json.loads(json.dumps(table.schema.to_json()))) == table.schema
    again = encode_inputs(table.schema, pl.DataFrame({name: cells})).values
    np.testing.assert_array_equal(again, table.inputs)


def test_overrides_force_columns_in_and_out():
    columns = {"row": list(range(N)), "zip": cycle(1010, 8001), "day": cycle(19700102, 19700201), "x": cycle(1, 2, 3)}
    table = labelled(columns, kinds={"number": ("ROW",), "category": ("zip",), "date": ("day",)}, drop=("-1",))
    assert [column.kind for column in table.schema.inputs] == ["number", "category", "date"]
    assert table.inputs[:2].tolist() == [[0, 0, 1], [1, 1, 31]]
    assert [(column.name, column.reason) for column in table.unused] == [("x", "by dataset.drop")]


def test_a_stray_cell_among_numbers_is_the_users_choice():
    columns = {"x": ["<0.5", *(str(at * 1.5) for at in range(1, N))]}
    with pytest.raises(UserError, match=r"row 1: '<0.5' is not a number.*dataset\.numbers=x"):
        labelled(columns)
    np.testing.assert_array_equal(labelled(columns, kinds={"number": ("x",)}).inputs[:2, 0], [NAN, 1.5])


@pytest.mark.parametrize(
    ("cells", "task", "classes"),
    [
        (cycle("Yes", "No", "NA", None), "binary", ("No", "Yes")),
        (cycle("1", "0", "1.0", "inf", "1"), "binary", ("0", "1")),
        (cycle(True, False), "binary", ("false", "true")),
        (cycle("None", "NA", "Some"), "multiclass", ("NA", "None", "Some")),
        (cycle("AA", "Aa", "aa"), "multiclass", ("AA", "Aa", "aa")),
        (cycle("01", "10", "02"), "multiclass", ("01", "02", "10")),
        (cycle(0.0, 1.0, 2.0, NAN), "multiclass", ("0", "1", "2")),
        ([*cycle("a", "b")[1:], "once"], "multiclass", ("a", "b", "once")),
        (cycle(3, 4, 5, 6, 7, 8, 9), "regression", ()),
        (cycle("0,5", "1,5", "2"), "regression", ()),
    ],
)
def test_task(cells, task, classes):
    table = labelled({"y": cells})
    assert (table.task, table.schema.classes) == (task, classes)


def test_task_can_be_chosen_and_several_targets_are_inferred():
    columns = {"y": cycle(3, 5, 9), "z": cycle(0.5, 1, 2), "p": cycle("Yes", "No"), "q": cycle(0, 0, 1)}
    assert labelled(columns, task="multiclass").schema.classes == ("3", "5", "9")
    assert labelled(columns, ("y", "z")).task == "regression"
    table = labelled(columns, ("p", "q"))
    assert (table.task, table.targets[:3].tolist()) == ("multilabel", [[1, 0], [0, 0], [1, 1]])


@pytest.mark.parametrize(
    ("columns", "choices", "message"),
    [
        ({"x": cycle(1)}, {"targets": ()}, "dataset.target=COLUMN.*y, x"),
        ({"churn": cycle(1)}, {"targets": ("chrun",)}, "Did you mean churn.*y, churn"),
        ({"y": cycle("a")}, {}, "only the value 'a'"),
        ({"y": [f"K-{at}" for at in range(N)]}, {}, "60 different labels"),
        ({"y": cycle("yes", "no", "no.")}, {}, "both 'no' and 'no.'"),
        ({}, {"task": "regression"}, "needs numbers"),
        ({"y": cycle("a", "b", "c")}, {"task": "binary"}, "needs two classes"),
        ({"x": cycle(0.5, 1, 2)}, {"targets": ("x", "y")}, "Several targets"),
        ({"x": cycle(1)}, {"kinds": {"number": ("x",), "date": ("x",)}}, "in both"),
    ],
)
def test_refusals(columns, choices, message):
    with pytest.raises(UserError, match=message):
        labelled(columns, **choices)


def test_blank_and_infinite_targets_are_never_filled():
    table = labelled({"y": cycle("1e300", None, "inf", "-inf", "2.5", "3")})
    np.testing.assert_array_equal(table.targets[:6, 0], [1e300, NAN, NAN, NAN, 2.5, 3])


def test_a_label_that_training_never_saw_is_refused():
    schema = Schema((), (label_column("y", ["<=50K", ">50K"]),))
    with pytest.raises(UserError, match=r"'>50K\.' is not among the training labels \('<=50K', '>50K'\)"):
        encode_targets(schema, pl.DataFrame({"y": [" <=50K", " >50K."]}))


def test_unseen_categories_are_counted_and_blanks_are_not():
    values, unknown = encoded(label_column("x", ["NA", "None", "Oslo"]), ["None", "NA", " OSLO ", "Rome", None, "?"])
    np.testing.assert_array_equal(values, [1, 0, 2, 3, NAN, NAN])
    assert unknown == {"x": 1}


@pytest.mark.parametrize("cells", [[1, 20], [1.0, 20.0], ["1", "20"], ["1.0", "2e1"], ["01", "20,0"]])
def test_a_category_is_the_same_however_it_is_typed(cells):
    assert encoded(label_column("x", ["1.0", "20"]), cells)[0].tolist() == [0, 1]


def test_long_codes_stay_distinct():
    codes = ["9007199254740992", "9007199254740993"]
    assert encoded(label_column("x", codes), [int(code) for code in codes])[0].tolist() == [0, 1]


def test_booleans_keep_their_blanks():
    column = Column("x", "boolean", words=("No", "Yes"))
    values, unknown = encoded(column, ["No", "TRUE", "1", None, "NA", "maybe"])
    np.testing.assert_array_equal(values, [0, 1, 1, NAN, NAN, NAN])
    assert unknown == {"x": 1}
    np.testing.assert_array_equal(encoded(column, [True, None, False])[0], [1, NAN, 0])


def test_columns_are_matched_by_name():
    schema = Schema(numeric_columns(["a", "Body Mass"]), (Column("y"),))
    frame = pl.DataFrame({"body_mass": ["2"], "y": ["junk"], "extra": [0], "a": [None]})
    np.testing.assert_array_equal(encode_inputs(schema, frame).values, [[NAN, 2]])
    with pytest.raises(UserError, match="Missing columns: a, Body Mass"):
        encode_inputs(schema, frame.select("y"))


def test_one_row_follows_the_training_files_notation():
    table = labelled({"x": cycle("1,5", "2,25"), "day": cycle("31/01/1970", "01/03/1970"), "w": cycle("3 kg", "4 kg")})
    row = pl.DataFrame({"x": ["1,250"], "day": ["01/02/1970"], "w": ["5 kg"]})
    assert encode_inputs(table.schema, row).values.tolist() == [[1.25, 31, 5]]
    with pytest.raises(UserError, match="two readings"):
        encode_inputs(table.schema, row.with_columns(x=pl.lit("1.250")))
    with pytest.raises(UserError, match="'5 lb' is not a number"):
        encode_inputs(table.schema, row.with_columns(w=pl.lit("5 lb")))


def test_vocabularies_keep_the_commonest_categories_of_the_counted_rows():
    table = labelled({"x": ["b"] * 20 + ["c"] * 10 + ["d"] * 8 + ["rare", None] + ["a test row's"] * 20})
    schema = narrow_vocabularies(table.schema, table.inputs, np.arange(40), most=2)
    assert schema.inputs[0].categories == ("b", "c")
    np.testing.assert_array_equal(table.inputs[[0, 20, 30, 38, 39, 40], 0], [0, 1, 2, 2, NAN, 2])
