"""Other systems for tables, each a single model at its defaults, given the least preparation that it needs."""

from typing import Any

import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

NUMBERS = make_column_selector(dtype_include="number")
WORDS = make_column_selector(dtype_exclude="number")


def _filled(train: pd.DataFrame, numbers: bool) -> FunctionTransformer:
    fills = dict.fromkeys(WORDS(train), "blank") | (train[NUMBERS(train)].median().to_dict() if numbers else {})
    return FunctionTransformer(lambda rows: rows.fillna(fills).astype(dict.fromkeys(WORDS(train), "category")))


def realmlp(train: pd.DataFrame, regression: bool) -> Any:
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    model = RealMLP_TD_Regressor if regression else RealMLP_TD_Classifier
    # Its defaults aim at accuracy. The errors here judge probabilities, and these settings aim at those.
    aim = {} if regression else {"val_metric_name": "cross_entropy", "use_ls": False}
    return make_pipeline(_filled(train, numbers=True), model(device="cpu", random_state=0, **aim))


def catboost(train: pd.DataFrame, regression: bool) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    model = CatBoostRegressor if regression else CatBoostClassifier
    quiet = {"verbose": 0, "allow_writing_files": False}
    return make_pipeline(_filled(train, numbers=False), model(cat_features=WORDS(train), random_seed=0, **quiet))


def sklearn_mlp(train: pd.DataFrame, regression: bool) -> Any:
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), WORDS),
    )
    scaled = TransformedTargetRegressor(MLPRegressor(random_state=0), transformer=StandardScaler())
    return make_pipeline(
        _filled(train, numbers=False), columns, scaled if regression else MLPClassifier(random_state=0)
    )


PEERS = {"RealMLP-TD": realmlp, "CatBoost": catboost, "scikit-learn MLP": sklearn_mlp}
