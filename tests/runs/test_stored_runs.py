"""Run folders of every format still open, whole. Run this file to store those of the current format."""

import shutil
import tempfile
from pathlib import Path

import polars as pl
import pytest
from harness import ROOT, mlplab, record, train
from sweeping import contents, statuses, sweep
from weights import assert_same_weights

from mlplab import MLPModule
from mlplab.analysis.events import read_curves
from mlplab.runs.folder import RunFolder
from mlplab.runs.saved_model import FORMAT_VERSION

HERE = Path(__file__).parent
TABLE = ROOT / "examples/tables/churn.csv"
RUNS = {
    "iris_run": ("dataset=iris", "model.hidden=4"),
    "table_run": ("dataset=table", f"dataset.path={TABLE}", "dataset.target=Churn", "model.hidden=4", "folds=2"),
}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_is_compared_reported_on_and_resumed(tmp_path, version, name):
    run = shutil.copytree(HERE / f"format_{version}" / name, tmp_path / name)
    shutil.copy(TABLE, tmp_path)
    stored = record(run)
    assert "ranked by validation" in mlplab("compare", tmp_path).ok().out
    mlplab("report", run, cwd=tmp_path).ok()
    mlplab("train", f"resume={run}", cwd=tmp_path).ok()
    assert record(run)["test"] == pytest.approx(stored["test"], rel=1e-4)
    mlplab("train", f"resume={run}", "trainer.max_epochs=3", cwd=tmp_path).ok()
    assert (stored["epochs"], record(run)["epochs"]) == (2, 3)


def test_a_stopped_run_of_format_1_ends_as_an_unbroken_one_with_all_its_curves(tmp_path):
    run = shutil.copytree(HERE / "format_1" / "stopped_run", tmp_path / "run")
    mlplab("train", f"resume={run}", "logger=[tensorboard,csv]").ok()
    mlplab("train", "--config-path", HERE / "format_1" / "stopped_run", f"hydra.run.dir={tmp_path / 'again'}").ok()
    assert_same_weights(run, tmp_path / "again", tolerance=1e-4)  # another CPU trained its first epochs
    assert read_curves(RunFolder(run))["val/loss"].epochs.tolist() == [1, 2, 3, 4]
    assert pl.read_csv(run / "metrics.csv").drop_nulls("val/loss")["step"].to_list() == [1, 2, 3, 4]
    assert MLPModule.load_from_checkpoint(run / "checkpoints" / "best.ckpt").hparams.folds == 2


@pytest.mark.parametrize(
    ("name", "more"),
    [("grid", ["seed=0,1,2"]), ("search", ["search=optuna", "search.trials=3", "optimizer.lr=interval(0.01,0.1)"])],
)
def test_a_sweep_of_format_1_goes_on(tmp_path, name, more):
    folder = shutil.copytree(HERE / "format_1" / name, tmp_path / name)
    before = contents(folder)
    sweep(folder, "dataset=iris", "model.hidden=4", "trainer.max_epochs=2", *more).ok()
    assert statuses(folder) == ["finished"] * 3
    assert before.items() <= contents(folder).items()


def test_a_table_sweep_of_format_1_goes_on_with_its_recipe(tmp_path):
    stored = shutil.copytree(HERE / "format_1" / "table_run", tmp_path / "0")
    before = contents(tmp_path)
    sweep(tmp_path, *RUNS["table_run"], "trainer.max_epochs=2", "seed=0,1").ok()
    assert statuses(tmp_path) == ["finished"] * 2
    assert before.items() <= contents(tmp_path).items()
    assert record(tmp_path / "1")["parameters"] == record(stored)["parameters"]


def store_runs():
    for name, settings in RUNS.items():
        with tempfile.TemporaryDirectory() as scratch:
            train(scratch, *settings, "trainer.max_epochs=2")
            passing = shutil.ignore_patterns(".lock", "train.log", "events.*")  # these may name this machine's paths
            config = shutil.copytree(scratch, HERE / f"format_{FORMAT_VERSION}" / name, ignore=passing) / "config.yaml"
            config.write_text(config.read_text().replace(str(TABLE), TABLE.name))


if __name__ == "__main__":
    store_runs()
