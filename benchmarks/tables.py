"""The default recipe for tables beside bagged CatBoost and other peers: errors on test rows, and fit times."""

import argparse
import json
import logging
import tempfile
import time
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import NamedTuple

import mlplab
from benchmarks.peers.tabular import PEERS
from benchmarks.table_suite import SOURCES, SUITES, TARGET, Problem

OURS = "mlplab"


class Result(NamedTuple):
    error: float
    seconds: float


Results = dict[str, dict[str, Result]]  # by table, then by system


def trained(problem: Problem, seed: int, overrides: list[str]) -> tuple[mlplab.Predictor, float]:
    """Time it from the file to the saved model. It is told only the target and the task."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.csv")
        problem.train.to_csv(path, index=False)
        table = ["dataset=table", f"dataset.path={path}", f"dataset.target={TARGET}", "dataset.test_size=0"]
        table += [f"task={problem.task}", *overrides]
        started = time.perf_counter()
        run = mlplab.train([*table, f"seed={seed}", "report=false", f"hydra.run.dir={folder}/run"], verbose=False)
        seconds = time.perf_counter() - started
        return mlplab.load(run), seconds


def run_mlplab(problem: Problem, seed: int, overrides: list[str]) -> Result:
    model, seconds = trained(problem, seed, overrides)
    answers = model.predict(problem.test.drop(columns=TARGET))
    if problem.task == "regression":
        return Result(problem.error(answers["prediction"].to_numpy()), seconds)
    columns = [f"probability_{label}" for label in sorted(problem.train[TARGET].unique())]
    return Result(problem.error(answers[columns].to_numpy()), seconds)


def run_peer(problem: Problem, name: str) -> Result:
    as_codes = dict.fromkeys(problem.codes, str)
    train, test = (rows.drop(columns=TARGET).astype(as_codes) for rows in (problem.train, problem.test))
    regression = problem.task == "regression"
    model = PEERS[name](train, regression)
    with warnings.catch_warnings(action="ignore"):
        started = time.perf_counter()
        model.fit(train, problem.train[TARGET].to_numpy())
        seconds = time.perf_counter() - started
        last, test = model[-1], model[:-1].transform(test)
        return Result(problem.error(last.predict(test) if regression else last.predict_proba(test)), seconds)


@cache
def warm_up(system: str) -> None:
    """Imports are not timed, and every system puts some off until its first fit."""
    wine = Problem.named("wine")
    run(replace(wine, train=wine.train[:40]), system, 1, [])


def run(problem: Problem, system: str, seeds: int, overrides: list[str]) -> Result:
    if system != OURS:
        return run_peer(problem, system)
    return Result(*map(fmean, zip(*(run_mlplab(problem, seed, overrides) for seed in range(seeds)), strict=True)))


def print_results(results: Results) -> None:
    systems = [system for system in (OURS, *PEERS) if all(system in own for own in results.values())]
    print("\n| Error (fit seconds) |", " | ".join(systems), "|\n" + "| --- " * (len(systems) + 1) + "|")
    for table, own in results.items():
        print(f"| {table} |", " | ".join(f"{own[s].error:.5g} ({own[s].seconds:.1f})" for s in systems), "|")
    seconds = {system: sum(own[system].seconds for own in results.values()) for system in systems}
    print("| Total seconds |", " | ".join(f"{total:.0f}" for total in seconds.values()), "|")
    if OURS not in systems or len(systems) == 1:
        return
    print("\nAn error ratio under 1 favours mlplab.\n")
    print("| Peer | Error ratio, geometric mean | Worst table | Peer's time over mlplab's |\n" + "| --- " * 4 + "|")
    for peer in systems[1:]:
        ratios = {table: own[OURS].error / own[peer].error for table, own in results.items() if own[peer].error}
        worst = max(ratios, key=ratios.__getitem__)
        mean, speed = geometric_mean(ratios.values()), seconds[peer] / seconds[OURS]
        print(f"| {peer} | {mean:.3f} | {ratios[worst]:.2f} ({worst}) | {speed:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tables", description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(SOURCES)}; by default, a whole suite")
    parser.add_argument("--suite", choices=SUITES, help="by default, both")
    parser.add_argument("--budget", type=float, help="minutes for mlplab on each table")
    parser.add_argument("--systems", nargs="+", choices=[OURS, *PEERS], default=[OURS, "bagged CatBoost"])
    parser.add_argument("--seeds", type=int, default=1, help="mlplab's results are the mean over so many")
    parser.add_argument("--results", type=Path, help="a JSON file that keeps results; those in it are not run again")
    options = parser.parse_args()
    suites = [options.tables] if options.tables else [SUITES[name] for name in SUITES if options.suite in (None, name)]
    tables = dict.fromkeys(table for suite in suites for table in suite)
    overrides = [f"budget={options.budget}"] if options.budget else []
    if unknown := set(tables) - set(SOURCES):
        parser.error(f"there is no table {', '.join(unknown)}")

    logging.disable(logging.INFO)
    kept = json.loads(options.results.read_text()) if options.results and options.results.exists() else {}
    for table in tables:
        problem, own = Problem.named(table), kept.setdefault(table, {})
        for system in (system for system in options.systems if system not in own):
            warm_up(system)
            own[system] = result = run(problem, system, options.seeds, overrides)
            print(f"{table}, {system}: {result.error:.5g} in {result.seconds:.1f} s", flush=True)
            if options.results:
                options.results.write_text(json.dumps(kept, indent=1))
    for suite in suites:
        print_results({table: {system: Result(*kept[table][system]) for system in options.systems} for table in suite})


if __name__ == "__main__":
    main()
