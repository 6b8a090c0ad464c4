import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import rankdata
from sklearn.preprocessing import OneHotEncoder, RobustScaler

from mlplab.nn.feature_layout import FeatureLayout
from mlplab.nn.table_features import TableFeatures, calendar
from mlplab.tables.schema import Column, Schema

NAN = float("nan")


def schema_of(*columns):
    return Schema(columns, (Column("y"),))


def category(size):
    return Column("c", "category", tuple(map(str, range(size))))


def encoded(columns, train, rows=None):
    """Values, ranks, blank flags, one-hot slots and digits."""
    schema = schema_of(*columns)
    train, rows = (
        torch.tensor(np.array(a, dtype=float).reshape(-1, len(columns)))
        for a in (train, train if rows is None else rows)
    )
    features = TableFeatures(schema)
    features.fit(train)
    result = features(rows)
    assert result.dtype == torch.float32
    return [part.numpy() for part in result.split(FeatureLayout.of(schema).widths, 1)]


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e12, 1), (0, 1e-30), (0, 1e100)])
def test_values_and_ranks_match_references_in_any_unit(offset, unit):
    numbers = np.random.default_rng(0).lognormal(size=(2001, 1))
    values, ranks, *_ = encoded([Column("x")], offset + unit * numbers)
    robust = RobustScaler().fit_transform(numbers)
    np.testing.assert_allclose(values, robust / np.sqrt(1 + (robust / 3) ** 2), atol=1e-3)
    np.testing.assert_allclose((ranks[:, 0] + 1) / 2, rankdata(numbers) / len(numbers), atol=1 / 63)


def test_ties_share_their_middle_rank():
    numbers = np.repeat([0, 1, 500], [800, 150, 50])
    _, ranks, *_ = encoded([Column("x")], numbers)
    np.testing.assert_allclose((ranks[:, 0] + 1) / 2, rankdata(numbers) / len(numbers), atol=1 / 63)


def test_extreme_numbers_stay_bounded_and_in_order():
    values, ranks, *_ = encoded([Column("x")], [*range(100), 1e308], [-1e308, -5, 50, 200, 1e308])
    assert np.abs(values).max() <= 3.0001
    assert (np.diff(values[:, 0]) > 0).all()
    assert ranks[[0, 1, -1], 0].tolist() == pytest.approx([-1, -1, 1], abs=1e-6)


def test_a_blank_is_the_median_and_is_flagged_only_if_training_had_blanks():
    values, ranks, flags, *_ = encoded(
        [Column("a"), Column("b")], [[1, 1], [2, 2], [9, 2], [NAN, 9], [2, 2]], [[NAN, NAN], [2, 2]]
    )
    assert values.tolist() == [[0, 0], [0, 0]]
    assert ranks[0].tolist() == ranks[1].tolist()
    assert flags.tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize("cell", [0.1, NAN])
def test_a_column_that_never_varied_has_no_effect(cell):
    assert not np.concatenate(encoded([Column("x")], [cell] * 7, [-3, 0.1, 1e9]), 1).any()


def test_one_hot_matches_scikit_learn():
    codes = np.random.default_rng(0).integers([4, 2], size=(50, 2))
    one_hot = encoded([category(4), Column("b", "boolean")], codes)[3]
    np.testing.assert_array_equal(one_hot[:, one_hot.any(0)], OneHotEncoder(sparse_output=False).fit_transform(codes))


def test_categories_with_under_two_training_rows_are_unknown():
    common, single, absent, unknown, blank = encoded([category(3)], [0, 0, 1], [0, 1, 2, 3, NAN])[3].tolist()
    assert common == [1, 0, 0, 0, 0]
    assert single == absent == unknown == blank == [0, 0, 0, 1, 0]
    assert not encoded([category(3)], [0, 0], [2, 3, NAN])[3].any()  # no weight was trained for the unknown


def test_many_categories_take_few_features_and_stay_distinct():
    digits = encoded([category(1000)], [*range(1001), NAN] * 2)[4]
    assert digits.shape[1] == 10
    assert len(np.unique(digits, axis=0)) == 1002


def test_calendar_matches_pandas():
    days = np.concatenate([np.random.default_rng(0).uniform(-100_000, 100_000, 3000), np.arange(10_950, 11_050)])
    dates = pd.to_datetime(days, unit="D")
    march = pd.to_datetime({"year": dates.year - (dates.month < 3), "month": 3, "day": 1})
    expected = [(dates - pd.DatetimeIndex(march)).days, dates.day - 1, dates.day_of_week, days % 1]
    np.testing.assert_allclose(calendar(torch.tensor(days)[:, None]), np.column_stack(expected), atol=1e-6)
    assert calendar(torch.tensor([[NAN]], dtype=torch.float64)).isnan().all()
