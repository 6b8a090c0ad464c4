"""Writes the tables that the docs use. All of their rows are made up."""

from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent


def customers(random: np.random.Generator, count: int) -> pl.DataFrame:
    """Who leaves depends on the contract, the months, the charge and the calls. The other columns say nothing."""
    contract = random.choice(["monthly", "one year", "two years"], count, p=[0.55, 0.25, 0.2])
    months, calls = random.integers(1, 73, count), random.poisson(1.5, count)
    charge = random.normal(65, 20, count).clip(15).round(2)
    odds = 2.2 * (contract == "monthly") - months / 18 + (charge - 65) / 25 + 2.5 * (calls >= 3) - 1.5
    return pl.DataFrame(
        {
            "Customer": [f"C-{number:05}" for number in random.choice(100_000, count, replace=False)],
            "Contract": contract,
            "Months": months,
            "Monthly charge": np.where(random.random(count) < 0.02, np.nan, charge),
            "Support calls": calls,
            "Payment": random.choice(["card", "transfer", "cheque"], count),
            "Paperless": random.choice(["yes", "no"], count),
            "Churn": np.where(odds + random.logistic(size=count) > 0, "Yes", "No"),
        },
        nan_to_null=True,
    )


def sales(random: np.random.Generator, days: int) -> pl.DataFrame:
    """A trend, a weekly cycle and noise."""
    day = np.arange(days)
    units = 120 + day / 10 + np.array([-15, -10, -5, 0, 20, 45, -35])[day % 7] + random.normal(0, 6, days)
    return pl.DataFrame({"date": np.datetime64("2024-01-01") + day, "units": units.round().astype(int)})


def houses(random: np.random.Generator, count: int) -> pl.DataFrame:
    """A price for each square foot, by district and age, with noise in proportion to the price."""
    area, built = random.lognormal(7.3, 0.4, count).round(), random.integers(1920, 2024, count)
    district, garden = random.choice(3, count, p=[0.3, 0.5, 0.2]), random.random(count) < 0.6
    price = area * np.array([260, 180, 330])[district] * np.exp((built - 1970) / 300) + 25_000 * garden
    return pl.DataFrame(
        {
            "area": area.astype(int),
            "bedrooms": (area / 600 + random.normal(0, 0.6, count)).round().clip(1).astype(int),
            "built": built,
            "district": np.array(["Old town", "Suburb", "Lakeside"])[district],
            "garden": np.where(garden, "yes", "no"),
            "price": (price * random.lognormal(0, 0.1, count)).round(-2).astype(int),
        }
    )


def stores(random: np.random.Generator, count: int, weeks: int, ahead: int) -> pl.DataFrame:
    """Weekly sales with a yearly cycle and offers. The last weeks have their offers planned, and no sales yet."""
    week, offer = np.arange(weeks), random.random((count, weeks)) < 0.15
    usual = random.lognormal(6, 0.6, (count, 1)) * (1 + 0.25 * np.sin(2 * np.pi * week / 52)) * (1 + week / 800)
    units = (usual * (1 + 0.4 * offer) * random.lognormal(0, 0.05, offer.shape)).round()
    return pl.DataFrame(
        {
            "store": np.repeat([f"S{number + 1}" for number in range(count)], weeks),
            "week": np.tile(np.datetime64("2022-01-03") + 7 * week, count),
            "offer": np.where(offer, "yes", "no").ravel(),
            "units": np.where(week < weeks - ahead, units, np.nan).ravel(),
        },
        nan_to_null=True,
    ).cast({"units": int})


if __name__ == "__main__":
    random = np.random.default_rng(0)
    table = customers(random, 1505)
    table.head(1500).write_csv(HERE / "churn.csv")
    table.tail(5).drop("Churn").write_csv(HERE / "new_customers.csv")
    sales(random, 500).write_csv(HERE / "sales.csv")
    houses(random, 1200).write_csv(HERE / "houses.csv")
    stores(random, 6, 160, ahead=4).write_csv(HERE / "stores.csv")
