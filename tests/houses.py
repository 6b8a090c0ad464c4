"""Made-up houses and insurance policies whose true effects and noise are known."""

import numpy as np
import polars as pl
from harness import train

SMALL = ("model.hidden=32", "trainer.max_epochs=15", "folds=3", "dataset.batch_size=64")


def houses(count, seed):
    """The noise grows with the area. `colour` and `luck` have no effect."""
    random = np.random.default_rng(seed)
    area, age = random.uniform(500, 3500, count).round(), random.uniform(0, 80, count).round(1)
    town = random.choice(["north", "south", "centre"], count, p=[0.5, 0.3, 0.2])
    price = 150 * area - 1000 * age + 80_000 * (town == "centre") + 100_000 + random.normal(0, 15 * area)
    others = {"colour": random.choice(["red", "white"], count), "luck": random.normal(size=count).round(3)}
    return pl.DataFrame({"area": area, "age": age, "town": town, **others, "price": price.round(2)})


def policies(count, seed):
    random = np.random.default_rng(seed)
    age, years = random.uniform(18, 80, count).round(), random.uniform(0.05, 3, count).round(2)
    car = random.choice(["small", "fast"], count)
    rate = 0.2 * np.exp((50 - age) / 30 + (car == "fast"))
    claims = random.poisson(rate * years)
    cost = random.gamma(2 * claims + 1e-9, 500).round(2)
    return pl.DataFrame({"age": age, "car": car, "years": years, "claims": claims, "cost": cost, "rate": rate})


def train_on(rows, target, folder, *overrides):
    rows.write_csv(path := folder.with_suffix(".csv"))
    return train(folder, "dataset=table", f"dataset.path={path}", f"dataset.target={target}", *overrides)
