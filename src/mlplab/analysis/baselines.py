"""Other kinds of model on the run's own split, to show whether an MLP is the right tool."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import special
from sklearn import ensemble, linear_model, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from mlplab.analysis.trained_run import TrainedRun
from mlplab.nn import metrics
from mlplab.nn.heads import default_head
from mlplab.nn.metrics import score
from mlplab.runs.result import Scores, defined
from mlplab.tables.schema import Schema

MAX_ROWS, MAX_CELLS = 100_000, 16_000_000
MAX_SVM_ROWS = 10_000  # fit time is quadratic in the rows
MAX_FOREST_CELLS, MAX_BOOSTING_CELLS = 500_000, 20_000_000
BINNING_ROWS = 10_000  # the fixed cost of boosting's binning, in rows
MAX_CATEGORIES = 30


@dataclass(frozen=True)
class ScoredModel:
    name: str
    scores: Scores
    rows: int
    seconds: float


def _estimators(classes: int, rows: int, features: int) -> dict[str, Any]:
    """Build the estimators at their defaults, except where those would take minutes on this much data."""
    boosting: dict[str, Any] = {"random_state": 0}
    forest: dict[str, Any] = {"random_state": 0, "n_jobs": -1}
    if (rows + BINNING_ROWS) * features * (classes if classes > 2 else 1) > MAX_BOOSTING_CELLS:
        boosting |= {"max_iter": 30, "learning_rate": 0.3, "max_bins": 32}
    if rows * features > MAX_FOREST_CELLS:
        forest |= {"max_samples": min(rows, 20_000), "max_features": "sqrt" if classes else 1 / 3}
    if classes:
        return {
            "a linear model": linear_model.LogisticRegression(max_iter=200),
            "a decision tree": tree.DecisionTreeClassifier(random_state=0),
            "a random forest": ensemble.RandomForestClassifier(**forest),
            "an SVM": svm.SVC(),
            "gradient boosting": ensemble.HistGradientBoostingClassifier(**boosting),
        }
    return {
        "a linear model": linear_model.Ridge(),
        "a decision tree": tree.DecisionTreeRegressor(random_state=0),
        "a random forest": ensemble.RandomForestRegressor(**forest),
        "an SVM": svm.SVR(),
        "gradient boosting": ensemble.HistGradientBoostingRegressor(**boosting),
    }


def baselines(run: TrainedRun) -> list[ScoredModel]:
    """Score the run's model, then each baseline, fitted on (a capped sample of) the same training rows."""
    schema, sample, head = run.schema, run.scored, default_head(run.schema)(run.schema)
    trained = np.unique(np.concatenate([split.train for split in run.splits]))
    usable = np.random.default_rng(0).permutation(np.setdiff1d(trained, sample.rows))
    rows = usable[: min(MAX_ROWS, MAX_CELLS // schema.width)]
    inputs, targets = run.data.rows.inputs[rows].double().numpy(), run.data.rows.targets[rows].numpy()
    weights = None if (own := run.data.rows.weights_of(rows)) is None else (own / own.mean()).numpy()
    encoder = _encoder(schema).fit(inputs)
    features, new = (encoder.transform(raw).astype(np.float32) for raw in (inputs, sample.raw.numpy()))

    def scores(values: torch.Tensor, has_proba: bool = True) -> Scores:
        wanted = {name: metric for name, metric in run.metrics.items() if has_proba or metric is not metrics.log_loss}
        return defined(score(wanted, head.outcome(values, sample.outcome.targets, sample.outcome.weights)))

    entries = [ScoredModel("this model", scores(sample.outcome.values), len(trained), run.result.train_seconds)]
    for name, estimator in _estimators(len(schema.classes), *features.shape).items():
        used = min(len(rows), MAX_SVM_ROWS) if isinstance(estimator, svm.SVC | svm.SVR) else len(rows)
        seconds, columns = 0.0, []
        for truth in targets[:used].T:
            values, taken = _fit_and_predict(
                estimator, features[:used], truth, new, len(schema.classes), None if weights is None else weights[:used]
            )
            columns.append(values if len(schema.targets) == 1 else values[:, -1:])
            seconds += taken
        has_proba = not isinstance(estimator, svm.SVC)
        entries.append(ScoredModel(name, scores(torch.from_numpy(np.hstack(columns)), has_proba), used, seconds))
    return entries


def _encoder(schema: Schema) -> Any:
    if schema.image:
        return FunctionTransformer(lambda pixels, top=schema.image.brightest: pixels / top)
    is_category = np.array([column.kind == "category" for column in schema.inputs])
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=MAX_CATEGORIES, sparse_output=False)
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    return make_column_transformer((numbers, np.flatnonzero(~is_category)), (one_hot, np.flatnonzero(is_category)))


def _fit_and_predict(
    estimator: Any, features: np.ndarray, truth: np.ndarray, new: np.ndarray, classes: int, weights: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """Return the predictions, shaped like a head's values, and the seconds that fitting took."""
    centre, spread = (0, 1) if classes else (truth.mean(), truth.std() or 1)
    counts = np.unique(truth, return_counts=True)[1]
    if classes and len(counts) == 1:
        estimator = DummyClassifier()
    elif classes and counts.min() == 1 and "early_stopping" in estimator.get_params():
        estimator.set_params(early_stopping=False)  # its own validation split needs two rows of each class
    started = time.perf_counter()
    estimator.fit(features, (truth - centre) / spread, sample_weight=weights)
    seconds = time.perf_counter() - started
    if not classes:
        return (estimator.predict(new) * spread + centre)[:, None], seconds
    if isinstance(estimator, svm.SVC):  # margins rank and decide as probabilities do
        margins = estimator.decision_function(new)
        proba = special.softmax(np.c_[0 * margins, margins] if margins.ndim == 1 else margins, axis=1)
    else:
        proba = estimator.predict_proba(new)
    values = np.zeros((len(new), classes))
    values[:, estimator.classes_.astype(int)] = proba
    return values, seconds
