"""The public tables of `make bench-tables`, each with one fixed split and one measure of error."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets, metrics
from sklearn.model_selection import train_test_split

from mlplab.data.downloads import cache_folder

TARGET = "target"
NO_HEADER = {"header": None}
SEMICOLONS = {"sep": ";"}


@dataclass(frozen=True)
class Source:
    task: str
    target: str | int = TARGET
    leaks: tuple[str, ...] = ()  # ids, free text, and columns that give the target away
    reading: dict[str, Any] = field(default_factory=dict)
    bundled: bool = False  # with scikit-learn
    codes: tuple[str, ...] = ()  # whole numbers that are categories. CatBoost is told, and mlplab is not

    def read(self, name: str) -> pd.DataFrame:
        if self.bundled:
            return getattr(datasets, f"load_{name}")(as_frame=True).frame
        path = cache_folder() / "tables" / f"{name}.csv"
        if not path.exists():
            raise SystemExit(f"{path} is missing. docs/table-recipe.md lists the files; MLPLAB_DATA names the folder.")
        frame = pd.read_csv(path, **self.reading).drop(columns=list(self.leaks)).dropna(subset=[self.target])
        return frame.rename(columns=lambda column: TARGET if column == self.target else str(column))


USUAL = {
    "german_credit": Source("binary", "default"),
    "bank": Source("binary", "y", reading=SEMICOLONS),
    "spambase": Source("binary", "result"),
    "telco_churn": Source("binary", "Churn", ("customerID",), {"na_values": [" "]}),
    "magic04": Source("binary", "class"),
    "letter": Source("multiclass", "letter"),
    "winequality-white": Source("regression", "quality", reading=SEMICOLONS),
    "concrete": Source("regression", "strength"),
    "abalone": Source("regression", 8, reading=NO_HEADER),
    "ames_housing": Source("regression", "SalePrice", ("Order", "PID")),
    "bike_hour": Source("regression", "cnt", ("instant", "dteday", "casual", "registered")),
    "california_housing": Source("regression", "median_house_value"),
    "adult_train": Source("binary", 14, reading={**NO_HEADER, "skipinitialspace": True, "na_values": ["?"]}),
    "titanic": Source("binary", "Survived", ("PassengerId", "Name", "Ticket", "Cabin")),
    "mammography": Source("binary", 6, reading={**NO_HEADER, "quotechar": "'"}),
    "breast_cancer": Source("binary", bundled=True),
    "digits": Source("multiclass", bundled=True),
    "wine": Source("multiclass", bundled=True),
    "penguins_raw": Source("regression", "Body Mass (g)", ("Sample Number", "Individual ID", "Date Egg", "Comments")),
    "diabetes": Source("regression", bundled=True),
}
AMAZON_ROLES = ("ROLLUP_1", "ROLLUP_2", "DEPTNAME", "TITLE", "FAMILY_DESC", "FAMILY", "CODE")
HARD = {
    "amazon_access": Source("binary", "ACTION", codes=("RESOURCE", "MGR_ID", *(f"ROLE_{own}" for own in AMAZON_ROLES))),
    "adult_train": USUAL["adult_train"],
    "credit_card": Source("binary", "default.payment.next.month", ("ID",)),
    "heloc": Source("binary", "RiskPerformance"),
    "coupon": Source("binary", "Y"),
    "shoppers": Source("binary", "Revenue", codes=("OperatingSystems", "Browser", "Region", "TrafficType")),
    "splice": Source("multiclass", "Class", ("Instance_name",)),
    "page_blocks": Source("multiclass", "class"),
    "casp": Source("regression", "y"),
    "diamonds": Source("regression", "price", ("Unnamed: 0",)),
    "kc_house": Source("regression", "price", ("id", "date"), codes=("zipcode",)),
    "pol": Source("regression", "foo"),
}
SUITES = {"usual": USUAL, "hard": HARD}
SOURCES = USUAL | HARD


@dataclass(frozen=True)
class Problem:
    task: str
    train: pd.DataFrame
    test: pd.DataFrame
    codes: tuple[str, ...]

    @classmethod
    def named(cls, name: str) -> "Problem":
        task, frame = SOURCES[name].task, SOURCES[name].read(name)
        classes = None if task == "regression" else frame[TARGET]
        return cls(
            task, *train_test_split(frame, test_size=0.25, random_state=0, stratify=classes), SOURCES[name].codes
        )

    def error(self, predicted: np.ndarray) -> float:
        """RMSE of numbers. Of probabilities, a column for each class in sorted order: 1 - ROC AUC, or log loss."""
        truth = self.test[TARGET]
        if self.task == "regression":
            return metrics.root_mean_squared_error(truth, predicted)
        if self.task == "multiclass":
            return metrics.log_loss(truth, predicted)
        return 1 - metrics.roc_auc_score(truth, predicted[:, 1])
