"""90% intervals on the regression tables, beside CatBoost's conformalised quantile regression; and explanations."""

import argparse
import logging
import time

import numpy as np

from benchmarks.peers.tabular import conformal_quantiles
from benchmarks.table_suite import SOURCES, TARGET, Problem
from benchmarks.tables import trained

LEVEL, EXPLAINED_ROWS = 0.9, 1000


def measure(name: str, explain: bool) -> str:
    problem = Problem.named(name)
    model, _ = trained(problem, 0, [])
    inputs, truth = problem.test.drop(columns=TARGET), problem.test[TARGET].to_numpy()
    ours = model.predict(inputs, interval=LEVEL)
    inside = ((ours["lower"] <= truth) & (truth <= ours["upper"])).to_numpy()
    lowest, *_, highest = np.array_split(ours["prediction"].to_numpy().argsort(), 5)
    as_codes = dict.fromkeys(problem.codes, str)
    train = problem.train.drop(columns=TARGET).astype(as_codes)
    lower, upper = conformal_quantiles(train, problem.train[TARGET].to_numpy(), inputs.astype(as_codes), LEVEL)
    shares = (inside, inside[lowest], inside[highest], (lower <= truth) & (truth <= upper))
    ratio = (ours["upper"] - ours["lower"]).mean() / (upper - lower).mean()
    if explain:
        started = time.perf_counter()
        model.predict(inputs[:EXPLAINED_ROWS], explain=True)
        print(
            f"{len(inputs[:EXPLAINED_ROWS])} rows of {inputs.shape[1]} columns: {time.perf_counter() - started:.1f} s"
        )
    return f"| {name} | {len(truth):,} | {' | '.join(f'{own.mean():.1%}' for own in shares)} | {ratio:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.intervals", description=__doc__)
    regressions = [name for name, source in SOURCES.items() if source.task == "regression"]
    parser.add_argument("tables", nargs="*", default=regressions)
    parser.add_argument("--explain", action="store_true", help="also time explanations")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| Table | Test rows | Covered | Lowest fifth | Highest fifth | CatBoost covers | Width over CatBoost's |")
    print("| --- " * 7 + "|")
    for name in options.tables:
        print(measure(name, options.explain), flush=True)


if __name__ == "__main__":
    main()
