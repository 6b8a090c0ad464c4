"""Other systems for tables, at their defaults, each given the least preparation that it needs."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

NUMBERS = make_column_selector(dtype_include="number")
WORDS = make_column_selector(dtype_exclude="number")
QUIET = {"verbose": 0, "allow_writing_files": False}


def _filled(train: pd.DataFrame, numbers: bool) -> FunctionTransformer:
    fills = dict.fromkeys(WORDS(train), "blank") | (train[NUMBERS(train)].median().to_dict() if numbers else {})
    as_words, as_categories = (dict.fromkeys(WORDS(train), kind) for kind in (str, "category"))
    return FunctionTransformer(lambda rows: rows.fillna(fills).astype(as_words).astype(as_categories))


def realmlp(train: pd.DataFrame, regression: bool) -> Any:
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    model = RealMLP_TD_Regressor if regression else RealMLP_TD_Classifier
    # Its defaults aim at accuracy. The errors here judge probabilities, and these settings aim at those.
    aim = {} if regression else {"val_metric_name": "cross_entropy", "use_ls": False}
    return make_pipeline(_filled(train, numbers=True), model(device="cpu", random_state=0, **aim))


def tabm(train: pd.DataFrame, regression: bool) -> Any:
    from pytabkit import TabM_D_Classifier, TabM_D_Regressor

    model = TabM_D_Regressor if regression else TabM_D_Classifier
    aim = {} if regression else {"val_metric_name": "cross_entropy"}
    return make_pipeline(_filled(train, numbers=True), model(num_emb_type="pwl", random_state=0, **aim))


class BaggedCatBoost(BaseEstimator):
    """The mean of five CatBoost models at a rate of 0.05, each stopped early on its own fold."""

    def __init__(self, regression: bool) -> None:
        self.regression = regression

    def fit(self, rows: pd.DataFrame, targets: np.ndarray) -> "BaggedCatBoost":
        from catboost import CatBoostClassifier, CatBoostRegressor

        model, folds = (CatBoostRegressor, KFold) if self.regression else (CatBoostClassifier, StratifiedKFold)
        settings = {"iterations": 5000, "learning_rate": 0.05, "early_stopping_rounds": 100, "random_seed": 0}
        if len(WORDS(rows)) > 30:  # its crosses of so many columns would take it many minutes
            settings["one_hot_max_size"] = 255
        self.models_ = [
            model(cat_features=WORDS(rows), **settings, **QUIET).fit(
                rows.iloc[train], targets[train], eval_set=(rows.iloc[val], targets[val])
            )
            for train, val in folds(5, shuffle=True, random_state=0).split(rows, targets)
        ]
        return self

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return np.mean([model.predict(rows) for model in self.models_], 0)

    def predict_proba(self, rows: pd.DataFrame) -> np.ndarray:
        return np.mean([model.predict_proba(rows) for model in self.models_], 0)


def catboost_bagged(train: pd.DataFrame, regression: bool) -> Any:
    return make_pipeline(_filled(train, numbers=False), BaggedCatBoost(regression))


def catboost(train: pd.DataFrame, regression: bool) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    model = CatBoostRegressor if regression else CatBoostClassifier
    return make_pipeline(_filled(train, numbers=False), model(cat_features=WORDS(train), random_seed=0, **QUIET))


def conformal_quantiles(train: pd.DataFrame, targets: np.ndarray, test: pd.DataFrame, level: float) -> np.ndarray:
    """Return the lower and upper ends of conformalised quantile regression, calibrated on a fifth of the rows."""
    from catboost import CatBoostRegressor

    fitting, held_out, fitting_targets, held_out_targets = train_test_split(
        train, targets, test_size=0.2, random_state=0
    )
    loss = f"MultiQuantile:alpha={(1 - level) / 2:g},{(1 + level) / 2:g}"
    model = CatBoostRegressor(loss_function=loss, cat_features=WORDS(train), random_seed=0, **QUIET)
    filled = _filled(train, numbers=False).transform
    lower, upper = model.fit(filled(fitting), fitting_targets).predict(filled(held_out)).T
    misses = np.maximum(lower - held_out_targets, held_out_targets - upper)
    margin = np.quantile(misses, min(level * (1 + 1 / len(misses)), 1), method="higher")
    return (model.predict(filled(test)) + np.array([-margin, margin])).T


def sklearn_mlp(train: pd.DataFrame, regression: bool) -> Any:
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), WORDS),
    )
    scaled = TransformedTargetRegressor(MLPRegressor(random_state=0), transformer=StandardScaler())
    return make_pipeline(
        _filled(train, numbers=False), columns, scaled if regression else MLPClassifier(random_state=0)
    )


PEERS = {
    "bagged CatBoost": catboost_bagged,
    "TabM": tabm,
    "RealMLP-TD": realmlp,
    "CatBoost": catboost,
    "scikit-learn MLP": sklearn_mlp,
}
