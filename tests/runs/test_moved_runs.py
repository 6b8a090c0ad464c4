"""A run or a sweep goes on after its project folder has moved: the data's hash counts, and not its path."""

import shlex
import shutil
from pathlib import Path

import optuna
import pytest
from harness import ROOT, mlplab, record, train
from sweeping import config, contents, statuses, sweep

TABLE = ("dataset=table", "dataset.target=y", "model=mlp", "folds=1", "trainer.max_epochs=2")
FILES = ("dataset.path=data/rows.csv", "dataset.test_path=data/later rows.csv")


def write_rows(path, numbers):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("x,y\n" + "".join(f"{x / 7},{x / 3 + x % 4}\n" for x in numbers))


@pytest.fixture
def project(tmp_path):
    write_rows(tmp_path / "old/data/rows.csv", range(0, 120, 2))
    write_rows(tmp_path / "old/data/later rows.csv", range(1, 120, 6))
    return tmp_path / "old"


def moved(project):
    (project.parent / "deeper").mkdir()
    return project.rename(project.parent / "deeper/new")


def test_a_moved_run_is_reported_on_resumed_and_compared(project):
    train(project / "outputs/run", *TABLE, *FILES, cwd=project)
    new = moved(project)
    run = new / "outputs/run"
    write_rows(project / "data/rows.csv", range(50))  # other rows, where the run's own once were

    assert f"Reading {new}/data/rows.csv" in mlplab("report", run).ok().out
    train(new / "outputs/again", "--config-path", run, "seed=1")
    assert record(new / "outputs/again")["data_hash"] == record(run)["data_hash"]
    assert mlplab("compare", new / "outputs").ok().out.endswith(" and 1 more\n")  # one row for both
    mlplab("train", f"resume={run}", "trainer.max_epochs=3").ok()
    assert (record(run)["epochs"], config(run)["dataset"]["path"]) == (3, f"{new}/data/rows.csv")


def test_files_that_are_elsewhere_can_be_named(project, tmp_path):
    run = project / "run"
    train(run, *TABLE, *FILES, cwd=project)
    (project / "data/rows.csv").rename(tmp_path / "a.csv")
    (project / "data/later rows.csv").rename(tmp_path / "b.csv")
    before = contents(project)

    mlplab("report", run).refused("data/rows.csv", "--data FILE")
    mlplab("report", run, "--data", "a.csv", cwd=tmp_path).refused("later rows.csv", "--test-data FILE")
    mlplab("train", f"resume={run}").refused("data/rows.csv", "dataset.path=FILE")
    swapped = "dataset.path=b.csv", "dataset.test_path=a.csv"
    mlplab("train", f"resume={run}", *swapped, cwd=tmp_path).refused("data has changed")
    assert contents(project) == before

    mlplab("report", run, "--data", "a.csv", "--test-data", "b.csv", cwd=tmp_path).ok()
    named = "dataset.path=a.csv", "dataset.test_path=b.csv"
    mlplab("train", f"resume={run}", *named, "trainer.max_epochs=3", cwd=tmp_path).ok()
    assert (record(run)["epochs"], config(run)["dataset"]["test_path"]) == (3, f"{tmp_path}/b.csv")


def test_a_run_of_format_1_finds_its_data_and_takes_no_file_that_it_never_had(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "format_1/table_run", tmp_path / "outputs/run")
    settings = (run / "config.yaml").read_text()
    (run / "config.yaml").write_text(settings.replace("churn.csv", f"{tmp_path}/gone/churn.csv"))
    shutil.copy(ROOT / "examples/tables/churn.csv", tmp_path)
    mlplab("train", f"resume={run}", "dataset.test_path=churn.csv").refused("trained without dataset.test_path")
    mlplab("train", f"resume={run}").ok()
    assert config(run)["dataset"]["path"] == f"{tmp_path}/churn.csv"


def test_a_moved_sweep_trains_only_its_new_jobs(project):
    sweep("grid", *TABLE, *FILES, "seed=0", cwd=project).ok()
    new = moved(project)
    result = sweep("grid", *TABLE, *FILES, "seed=0,1", cwd=new).ok()
    assert "1 already done" in result.err
    assert "dataset.path" not in result.out
    assert statuses(new / "grid") == ["finished"] * 2


def test_a_moved_search_finishes_its_trial_and_names_the_new_files(project):
    search = *TABLE, *FILES, "search=optuna", "optimizer.lr=interval(0.01,0.1)", "hydra.launcher.cores=1"
    sweep("search", *search, "search.trials=1", cwd=project).ok()
    study = optuna.load_study(study_name="search", storage=f"sqlite:///{project}/search/search.db")
    study.ask().set_user_attr("overrides", study.trials[0].user_attrs["overrides"])  # as a kill leaves a trial
    new = moved(project)
    result = sweep("search", *search, "search.trials=2", cwd=new).ok()
    assert statuses(new / "search") == ["finished"] * 2
    assert f"dataset.path='{new}/data/rows.csv'" in shlex.split(result.out.splitlines()[-1])
