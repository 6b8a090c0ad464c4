"""Splits are disjoint, stratified, and leave official test sets alone."""

import numpy as np
import pytest
from building import module_and_data
from harness import real_data
from hypothesis import given, settings
from hypothesis import strategies as st

from mlplab.data.splits import deal_folds, hold_out

class_sizes = st.lists(st.integers(1, 60), min_size=2, max_size=6).filter(lambda sizes: sum(sizes) >= 10)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(class_sizes, st.floats(0.05, 0.7), st.integers(0, 99))
def test_a_held_out_share_is_stratified_and_every_class_trains(sizes, share, seed):
    strata = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    split = hold_out(np.arange(len(strata)), strata, share, seed, "size")
    assert sorted([*split.train, *split.val]) == list(range(len(strata)))
    assert set(strata[split.train]) == set(strata)
    assert np.abs(np.bincount(strata[split.val], minlength=len(sizes)) - share * np.array(sizes)).max() <= 2


@settings(derandomize=True, max_examples=60, deadline=None)
@given(class_sizes, st.integers(2, 10))
def test_folds_validate_every_row_once(sizes, folds):
    strata = np.repeat(np.arange(len(sizes)), sizes)
    splits = deal_folds(np.arange(len(strata)), strata, folds, 0)
    assert sorted(np.concatenate([split.val for split in splits])) == list(range(len(strata)))
    assert not any(set(split.train) & set(split.val) for split in splits)
    assert np.ptp([np.bincount(strata[split.val], minlength=len(sizes)) for split in splits], axis=0).max() <= 1


@pytest.mark.parametrize(
    ("experiment", "folder", "sizes"),
    [
        ("iris", "", (108, 12, 30)),
        ("linear_fit", "", (60, 20, 20)),
        ("banknote", "banknote", (824, 274, 274)),
        ("mnist_basic", "MNIST", (55_000, 5_000, 10_000)),
    ],
)
def test_sizes_and_scaling_from_training_rows_only(experiment, folder, sizes):
    if folder:
        real_data(folder)
    _, data = module_and_data(f"experiment={experiment}")
    (fold,) = data.prepared.folds
    assert (len(fold.train), len(fold.val), len(data.test_rows)) == sizes
    scaler = fold.preprocessor
    if folder == "MNIST":
        assert data.test_rows.tolist() == list(range(60_000, 70_000))
        assert data.rows.targets[60_000:60_005, 0].tolist() == [7, 2, 1, 0, 4]
        assert [scaler.offset.item() / 255, scaler.spread.item() / 255] == pytest.approx([0.1307, 0.3081], abs=2e-4)
    else:
        np.testing.assert_allclose(scaler.offset, data.rows.inputs[fold.train.indices].mean(0))
