"""The report's numbers, against references that are worked out another way."""

import re

import numpy as np
import pytest
import torch
from harness import train
from scipy import stats
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

from mlplab.analysis.expression import fitted_expression
from mlplab.analysis.importance import gradient_sizes, importance
from mlplab.analysis.score_intervals import interval
from mlplab.analysis.sections.regions import Plane
from mlplab.analysis.trained_run import TrainedRun
from mlplab.nn import metrics
from mlplab.nn.heads import Outcome
from mlplab.runs.folder import RunFolder


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linear")
    train(folder, "dataset=linear", "dataset.size=2000", "dataset.coefficients=[1,3,0,-2]", "trainer.max_epochs=5")
    return TrainedRun.of(RunFolder(folder))


def binary(rows, random):
    truth = random.random(rows) < 0.3
    positive = torch.tensor(random.normal(truth * 1.0)).sigmoid()[:, None]
    return Outcome(torch.cat([1 - positive, positive], 1), (positive > 0.5).long(), torch.tensor(truth * 1.0)[:, None])


def regression(rows, random):
    truth = torch.tensor(random.normal(0, 2, (rows, 1)))
    values = truth + torch.tensor(random.normal(size=(rows, 1)))
    return Outcome(values, values, truth)


@pytest.mark.parametrize(
    ("draw", "metric", "true_score"),
    [
        (binary, metrics.auroc, stats.norm.cdf(2**-0.5)),
        (binary, metrics.recall, stats.norm.cdf(1)),
        (regression, metrics.rmse, 1),
        (regression, metrics.r2, 0.75),
    ],
)
def test_intervals_cover_the_true_score_about_95_times_in_100(draw, metric, true_score):
    random = np.random.default_rng(0)
    spans = [interval(metric, metric(outcome), outcome, 200) for outcome in (draw(200, random) for _ in range(150))]
    assert 0.9 <= np.mean([low <= true_score <= high for low, high in spans]) < 0.995


def test_an_interval_from_a_sample_is_as_wide_as_the_bootstrap_of_all_rows():
    outcome = binary(4000, np.random.default_rng(0))
    rows = outcome.targets[:, 0].numpy(), outcome.values[:, 1].numpy()
    reference = stats.bootstrap(rows, roc_auc_score, paired=True, n_resamples=200, method="percentile", rng=0)
    low, high = interval(metrics.auroc, metrics.auroc(outcome), outcome[:1000], 4000)
    assert high - low == pytest.approx(np.ptp(reference.confidence_interval), rel=0.35)


def test_a_perfect_score_is_not_called_certain():
    truth = torch.tensor([0.0, 1.0] * 15)[:, None]
    outcome = Outcome(torch.cat([1 - truth, truth], 1) * 0.8 + 0.1, truth.long(), truth)
    assert interval(metrics.accuracy, 1.0, outcome, 30) == pytest.approx((0.8865, 1), abs=1e-4)
    drawn = binary(200, np.random.default_rng(0))
    separated = Outcome(drawn.values, drawn.decisions, drawn.decisions.double())
    for metric in (metrics.auroc, metrics.average_precision, metrics.f1):
        assert interval(metric, metric(separated), separated, 200) is None


def test_importance_follows_the_true_weights_and_scikit_learn(linear):
    found = importance(linear)
    assert found.ranking.tolist() == [1, 3, 0, 2]
    assert gradient_sizes(linear) / gradient_sizes(linear)[1] == pytest.approx([1 / 3, 1, 0, 2 / 3], abs=0.06)
    inputs, truth = linear.held_out.raw.numpy(), linear.held_out.outcome.targets.numpy()
    twin = LinearRegression().fit(inputs, linear.held_out.outcome.values.numpy())
    reference = permutation_importance(twin, inputs, truth, scoring="neg_root_mean_squared_error", random_state=0)
    assert found.permutation == pytest.approx(reference.importances_mean, rel=0.08, abs=0.01)


def test_the_fitted_expression_of_an_mlp(tmp_path):
    train(tmp_path, "experiment=linear_mlp")
    study = TrainedRun.of(RunFolder(tmp_path))
    (line,) = fitted_expression(study.model, study.training.raw)
    inputs, predicted = study.training.raw.numpy(), study.training.outcome.values[:, 0].numpy()
    reference = LinearRegression().fit(inputs, predicted)
    numbers = [float(text.replace(" ", "")) for text in re.findall(r"(?:- )?\d+\.\d+", line)]
    assert numbers == pytest.approx(
        [*reference.coef_, reference.intercept_, reference.score(inputs, predicted)], abs=2e-4
    )
    assert numbers[:3] == pytest.approx([1, 2, -1], abs=0.15)


@pytest.mark.parametrize("columns", [[0, 1], [0, 1, 2, 3]])
def test_the_plane_maps_back_to_raw_rows(linear, columns):
    plane, points = Plane(linear, columns), torch.tensor([[0.0, 0.0], [1.0, -2.0]], dtype=torch.float64)
    np.testing.assert_allclose(plane.project(plane.lift(points)), points, atol=1e-9)
