"""A column that fixes the target is named, and an honest one never is, however strong."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.datasets import load_iris

from mlplab.analysis.leaks import find_leak
from mlplab.analysis.trained_run import Sample
from mlplab.nn.heads import Outcome
from mlplab.tables.schema import Column, Schema, label_column

random = np.random.default_rng(0)
X, NOISE, DAY = random.uniform(0, 100, 600), random.normal(size=600), random.permutation(1000)[:600].astype(float)
YES, CODE = random.random(600) < 0.3, random.integers(0, 8, 600)
PETALS, SPECIES = load_iris().data[:, 2], load_iris().target

# The column's kind and values, and the target: numbers if they are floats, and otherwise classes.
HONEST = {
    "a noisy line": ("number", X, 3 * X + 5 * NOISE),
    "a line with little noise": ("number", X, 3 * X + 0.05 * NOISE),
    "a short line with little noise": ("number", X[:60], 3 * X[:60] + 0.05 * NOISE[:60]),
    "a trend over a date": ("date", DAY, 2 * DAY),
    "a trend over a counter": ("number", DAY, 2 * DAY + 0.1 * NOISE),
    "a class that begins on a date": ("date", DAY, DAY > 600),
    "prices by product": ("category", CODE, 100 * CODE + NOISE),
    "a few doses": ("number", CODE, 100 * CODE + NOISE),
    "an amount that is mostly 0": ("number", X * (X > 90), (X + NOISE) * (X > 90)),
    "iris": ("number", PETALS, SPECIES),
    "setosa or not": ("number", PETALS, SPECIES == 0),
    "clusters that lie apart": ("number", 10 * YES + NOISE, YES),
    "a test that is seldom wrong": ("boolean", YES ^ (X < 1), YES),
}
LEAKS = {
    "a copy": ("number", X[:80], X[:80]),
    "another currency": ("number", (1.17 * X.round(2)).round(2), X.round(2)),
    "a logarithm": ("number", np.log(X), X),
    "a copied count": ("number", CODE, CODE.astype(float)),
    "the label in other words": ("category", CODE, CODE % 3 == 0),
    "the label's number": ("number", SPECIES, SPECIES),
    "the label, blurred": ("number", YES + 0.01 * NOISE, YES),
    "the score that the label was cut from": ("number", X, X > 40),
    "a refund": ("number", X * YES, YES),
    "a date of leaving": ("date", np.where(YES, DAY, np.nan), YES),
}


@pytest.mark.parametrize("name", [*HONEST, *LEAKS])
def test_only_a_leak_is_named(name):
    kind, values, truth = (HONEST | LEAKS)[name]
    target = Column("y") if truth.dtype == float else label_column("y", np.unique(truth))
    schema = Schema((Column("noise"), Column("suspect", kind)), (target,))
    rows = np.random.default_rng(0).permutation(len(truth))
    raw = torch.from_numpy(np.c_[NOISE[::-1][: len(rows)], values][rows])
    targets = torch.from_numpy(truth[rows, None].astype(float))
    sample = Sample(rows, raw, Outcome(targets, targets, targets))
    run = SimpleNamespace(schema=schema, training=sample, config=SimpleNamespace(dataset=SimpleNamespace(arguments={})))
    assert find_leak(run) == ((schema.inputs[1], target) if name in LEAKS else None)
