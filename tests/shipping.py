"""Made-up tables, and a small trained model of each kind for the tests of predict, export and serve."""

import datetime

import numpy as np
import polars as pl
from harness import train

MARKUP = "<img src=x onerror=alert(1)>"
QUICK = ("model.hidden=8", "trainer.max_epochs=4", "speed.fast=false")
PLAIN = ("model=mlp", "folds=1", *QUICK)
TABLE = ("dataset=table", "dataset.path=train.csv")
RECIPES = {
    "binary": (
        *(*TABLE, "dataset.target=churn", "dataset.drop=[spend,calls,tier]", "dataset.test_path=test.csv"),
        *("folds=2", "threshold=0.3", *QUICK),
    ),
    "markup": (*TABLE, "dataset.target=tier", "dataset.drop=[spend,calls,churn,town,joined]", *PLAIN),
    "multilabel": (*TABLE, "dataset.target=[churn,member]", "dataset.drop=[town,joined,tier,plan]", *PLAIN),
    "outputs": (*TABLE, "dataset.target=[spend,calls]", "dataset.drop=[town,joined]", *PLAIN),
    "series": (
        "dataset=series",
        "dataset.path=series.csv",
        "dataset.target=level",
        "dataset.window=4",
        "folds=1",
        *QUICK,
    ),
    "iris": ("dataset=iris", "trainer.max_epochs=10"),
    "digits": ("dataset=digits", "trainer.max_epochs=10"),
}


def customers(count, seed):
    """Every kind of column, with blanks, a many-valued category, and the real category NA."""
    random = np.random.default_rng(seed)
    age, plan = random.normal(45, 12, count).round(1), random.choice(["basic", "Plus", "NA", "数据"], count)
    risk = (age - 45) / 12 + (plan == "basic") + random.normal(0, 0.5, count)
    days = random.integers(0, 2000, count).tolist()
    return pl.DataFrame(
        {
            "id": [f"{number:05}" for number in range(count)],
            "age": pl.Series(np.where(random.random(count) < 0.1, np.nan, age), nan_to_null=True),
            "plan": plan,
            "town": [f"town {number}" for number in random.integers(0, 120, count)],
            "member": random.choice(["no", "yes"], count),
            "joined": [datetime.date(2019, 1, 1) + datetime.timedelta(day) for day in days],
            MARKUP: random.choice(["<b>x</b>", "=1+1"], count),
            "churn": np.where(risk > 0.5, "left", "stayed"),
            "tier": np.array(["=SUM(A1)", "-1", MARKUP])[np.digitize(risk, [-0.3, 0.8])],
            "spend": (1e6 + 100 * risk).round(2),
            "calls": (age / 100).round(3),
        }
    )


class Runs:
    """`runs["iris"]` is the folder of that run, trained when it is first asked for."""

    def __init__(self, folder):
        self.folder = folder
        self.test_file, self.series_file = folder / "test.csv", folder / "series.csv"
        customers(600, seed=0).write_csv(folder / "train.csv")
        customers(80, seed=1).write_csv(self.test_file)
        pl.DataFrame({"level": (1000 + 10 * np.sin(np.arange(200) / 3)).round(3)}).write_csv(self.series_file)

    def __getitem__(self, name):
        if not (self.folder / name).exists():
            train(self.folder / name, *RECIPES[name], cwd=self.folder)
        return self.folder / name
