"""Metrics equal scikit-learn's."""

import math

import numpy as np
import pytest
import torch
from sklearn import metrics as reference

from mlplab.nn import heads, metrics
from mlplab.tables.schema import Schema, label_column

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")
SEEDS = range(5)


def outcome(head, classes, logits, targets):
    columns = tuple(label_column(f"y{n}", map(str, range(classes))) for n in range(targets.shape[1]))
    fitted = head(Schema((), columns))
    return fitted.outcome(fitted(torch.tensor(logits, dtype=torch.float32)), torch.tensor(targets, dtype=torch.float64))


def check_decisions(result, truth, decided, average):
    for ours, theirs in (("precision", "precision"), ("recall", "recall"), ("f1", "f1")):
        expected = getattr(reference, f"{theirs}_score")(truth, decided, average=average)
        assert getattr(metrics, ours)(result) == pytest.approx(expected)
    assert metrics.accuracy(result) == pytest.approx((truth == decided).mean())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_binary_even_where_the_sigmoid_saturates(seed, scale):
    random = np.random.default_rng(seed)
    truth = (random.random(200) < 0.3).astype(int)
    logits = ((random.standard_normal(200) + truth) * scale).astype("float32")
    result = outcome(heads.BinaryHead, 2, logits[:, None], truth[:, None])
    check_decisions(result, truth, (logits >= 0).astype(int), "binary")
    assert metrics.auroc(result) == pytest.approx(reference.roc_auc_score(truth, logits))
    assert metrics.average_precision(result) == pytest.approx(reference.average_precision_score(truth, logits))
    assert metrics.log_loss(result) == pytest.approx(reference.log_loss(truth, result.values))


@pytest.mark.parametrize("seed", SEEDS)
def test_multiclass_with_uneven_classes(seed):
    random = np.random.default_rng(seed)
    truth = random.choice(4, 300, p=[0.7, 0.15, 0.1, 0.05])
    logits = random.standard_normal((300, 4)) + np.eye(4)[truth]
    result = outcome(heads.MulticlassHead, 4, logits, truth[:, None])
    check_decisions(result, truth, logits.argmax(1), "macro")
    assert metrics.auroc(result) == pytest.approx(reference.roc_auc_score(truth, result.values, multi_class="ovr"))
    assert metrics.average_precision(result) == pytest.approx(reference.average_precision_score(truth, result.values))
    assert metrics.log_loss(result) == pytest.approx(reference.log_loss(truth, result.values))


@pytest.mark.parametrize("seed", SEEDS)
def test_multilabel(seed):
    random = np.random.default_rng(seed)
    truth = (random.random((200, 3)) < [0.1, 0.5, 0.8]).astype(int)
    logits = random.standard_normal((200, 3)) + truth
    result = outcome(heads.MultilabelHead, 2, logits, truth)
    check_decisions(result, truth, (logits >= 0).astype(int), "macro")
    assert metrics.auroc(result) == pytest.approx(reference.roc_auc_score(truth, logits))
    assert metrics.log_loss(result) == pytest.approx(reference.log_loss(truth.ravel(), result.values.ravel()))


def test_a_class_that_is_absent_does_not_count():
    truth, logits = np.array([0, 0, 1, 1]), np.eye(3)[[0, 1, 1, 1]]
    check_decisions(outcome(heads.MulticlassHead, 3, logits, truth[:, None]), truth, logits.argmax(1), "macro")
    assert math.isnan(metrics.auroc(outcome(heads.BinaryHead, 2, np.ones((3, 1)), np.ones((3, 1)))))


def test_a_class_or_label_without_rows_is_not_counted_as_0():
    negatives = outcome(heads.BinaryHead, 2, np.array([[1], [-1]]), np.zeros((2, 1)))
    assert all(math.isnan(metric(negatives)) for metric in (metrics.precision, metrics.recall, metrics.f1))
    assert metrics.recall(outcome(heads.MultilabelHead, 2, np.ones((2, 2)), np.array([[1, 0], [1, 0]]))) == 1
    truth, decided = np.array([0, 0, 1, 1]), np.array([0, 2, 1, 1])
    expected = reference.recall_score(truth, decided, labels=[0, 1], average="macro")
    assert metrics.recall(outcome(heads.MulticlassHead, 3, np.eye(3)[decided], truth[:, None])) == expected


@pytest.fixture
def deterministic():
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(before)


def test_many_classes_take_little_memory_with_deterministic_algorithms(deterministic):
    random = np.random.default_rng(0)
    truth = random.integers(100, size=1000)
    logits = random.standard_normal((1000, 100)) + 2 * np.eye(100)[truth]
    result = outcome(heads.MulticlassHead, 100, logits, truth[:, None])
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        check_decisions(result, truth, logits.argmax(1), "macro")
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < result.values.nbytes


@pytest.mark.parametrize(("offset", "spread"), [(0, 1), (1e9, 1), (1, 1e-7)])
@pytest.mark.parametrize("targets", [1, 3])
def test_regression_with_a_large_offset_or_a_tiny_spread(offset, spread, targets):
    random = np.random.default_rng(0)
    truth = offset + spread * random.standard_normal((100, targets))
    values = truth + 0.3 * spread * random.standard_normal(truth.shape)
    result = heads.Outcome(*map(torch.from_numpy, (values, values, truth)))
    assert metrics.rmse(result) == pytest.approx(reference.root_mean_squared_error(truth, values))
    assert metrics.mae(result) == pytest.approx(reference.mean_absolute_error(truth, values))
    assert metrics.r2(result) == pytest.approx(reference.r2_score(truth, values))
