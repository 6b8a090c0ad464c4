import copy
import csv
import statistics
import subprocess
import sys

import pytest
from harness import mlplab

from mlplab.config.composing import CommandLine
from mlplab.runs.folder import RunFolder
from mlplab.runs.result import RunResult


@pytest.fixture(scope="module")
def write():
    base = CommandLine(("dataset=linear",)).compose().to_dict()

    def write(path, rmse, seed=0, status="finished", data="aaaa", **sections):
        config = copy.deepcopy(base) | {"seed": seed}
        for section, settings in sections.items():
            config[section] |= settings
        path.mkdir(parents=True)
        RunFolder(path).write_settings(config)
        scores = {"val": {"rmse": rmse, "mae": rmse / 2}, "test": {"rmse": 9 - rmse}} if rmse else {}
        RunFolder(path).write_result(RunResult(status, None if rmse else "It blew up.", data_hash=data, **scores))

    return write


def test_seeds_are_folded_and_ranked_on_validation_alone(tmp_path, write):
    for seed, (slow, quick) in enumerate([(3.0, 1.0), (4.0, 2.5), (5.0, None)]):
        write(tmp_path / f"slow{seed}", slow, seed, optimizer={"lr": 0.001})
        write(
            tmp_path / "deeper" / f"quick{seed}",
            quick,
            seed,
            "finished" if quick else "diverged",
            optimizer={"lr": 0.1},
        )
    write(tmp_path / "slow0 again", 3.0, optimizer={"lr": 0.001})
    _, header, first, second, _, failure = mlplab("compare", tmp_path).ok().out.splitlines()
    assert header.split() == ["optimizer.lr", "val", "rmse", "val", "mae", "runs", "folder"]
    assert first.split()[:4] == ["0.1", "1.7500", "±", f"{statistics.stdev([1, 2.5]):.4f}"]
    assert "2 of 3" in first
    assert second.split()[:4] == ["0.001", "4.0000", "±", "1.0000"]
    assert failure == "Diverged (deeper/quick2): It blew up."
    assert "7.2500" in mlplab("compare", tmp_path, "--test").ok().out.splitlines()[2]


def test_other_data_and_other_splits_are_warned_of(tmp_path, write):
    write(tmp_path / "a", 1.0)
    write(tmp_path / "b", 2.0, data="bbbb")
    write(tmp_path / "c", 3.0, dataset={"split_seed": 1}, model={"hidden": 3})
    out = mlplab("compare", tmp_path).ok().out
    assert out.count("ranked by validation rmse") == 2
    assert "different data" in out
    assert "not all validated on the same rows" in out


def test_csv_keeps_text_as_text_and_numbers_as_numbers(tmp_path, write):
    write(tmp_path / "runs" / "=1+1", 1 / 3, dataset={"note": '=HYPERLINK("x"),[red]数', "shift": -1.5})
    write(tmp_path / "runs" / "plain", 2.0, dataset={"note": "@sum", "shift": 2})
    mlplab("compare", tmp_path / "runs", "-o", tmp_path / "out.csv").ok()
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["dataset.note"], second["dataset.note"]) == ('\'=HYPERLINK("x"),[red]数', "'@sum")
    assert (first["folders"], first["dataset.shift"], float(first["val_rmse"])) == ("'=1+1", "-1.5", 1 / 3)
    assert "test_rmse" not in first


def test_damaged_run_is_listed_and_torch_is_not_imported(tmp_path, write):
    for name in ("good", "cut", "empty"):
        write(tmp_path / name, 1.0)
    (tmp_path / "cut" / "metrics.json").write_text('{"sta')
    (tmp_path / "empty" / "config.yaml").write_text("")
    command = [sys.executable, "-X", "importtime", "-c", "from mlplab.cli import main; main()", "compare", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.count("is damaged") == 2
    assert "1.0000" in done.stdout
    assert not {"torch", "hydra", "numpy"} & {line.split()[-1] for line in done.stderr.splitlines()}


def test_bad_requests_are_refused(tmp_path):
    mlplab("compare", tmp_path).refused("no runs")
    mlplab("compare", tmp_path / "absent").refused("absent")
    mlplab("compare", tmp_path, "-o", "table.xlsx").refused(".csv or .html")
