"""What a dataset of one's own may hand to Rows.of."""

import numpy as np
import pandas as pd
import pytest
import torch
from outside_parts import Stripes

from mlplab.data.base import Rows
from mlplab.errors import UserError
from mlplab.tables.schema import Schema, label_column, numeric_columns

CLASSES = Schema(numeric_columns("ab"), (label_column("y", ["no", "yes"]),))
NUMBERS = Schema(numeric_columns("ab"), numeric_columns("y"))
INPUTS = np.array([[1e9 + 1, 2], [3, np.nan], [5, 6]])


@pytest.mark.parametrize("form", [np.asfortranarray, np.ndarray.tolist, pd.DataFrame, torch.from_numpy])
@pytest.mark.parametrize("targets", [[1, 0, 1], [True, False, True], pd.Series(["yes", "no", "yes"], index=[7, 8, 9])])
def test_every_form_gives_the_same_rows(form, targets):
    rows = Rows.of(CLASSES, form(INPUTS), targets)
    np.testing.assert_array_equal(rows.inputs, INPUTS)
    assert rows.targets.tolist() == [[1], [0], [1]]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((CLASSES, INPUTS, [1, 2, 1]), "2 in row 1"),
        ((CLASSES, INPUTS, [1, 1, -1]), "codes from 0 to 1"),
        ((CLASSES, INPUTS, [1, 0.5, 1]), "0.5"),
        ((CLASSES, INPUTS, ["yes", "No", "no"]), "No in row 1"),
        ((NUMBERS, INPUTS, [1, np.nan, 1]), "finite"),
        ((CLASSES, INPUTS, [1, 0]), "3 rows of inputs and 2"),
        ((CLASSES, INPUTS.T, [1, 0, 1]), r"shape \(2, 3\)"),
        ((CLASSES, [[1, np.inf]], [1]), "input b is infinite"),
        ((CLASSES, [[1, "red"]], [1]), "must be numbers"),
        ((CLASSES, INPUTS, [1, 0, 1], 3), "given_test_rows"),
        ((Schema(numeric_columns("ay"), CLASSES.targets), INPUTS, [1, 0, 1]), "2 columns called y"),
    ],
)
def test_rows_that_contradict_their_schema_are_refused(arguments, words):
    with pytest.raises(UserError, match=words):
        Rows.of(*arguments)


def test_rows_drawn_without_a_seed_are_the_same_each_time():
    first = Stripes().rows.digest
    np.random.random()
    assert Stripes().rows.digest == first
