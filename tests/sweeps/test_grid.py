import pytest
import torch
from harness import mlplab, record, train
from hydra.core.override_parser.overrides_parser import OverridesParser
from sweeping import QUICK, config, contents, curve, records, statuses, sweep
from weights import saved_weights

from mlplab.sweeps.grid import choices

ONE_CORE = "hydra.launcher.cores=1"
FAULTY = """
import os
from lightning.pytorch import Callback

class Fault(Callback):
    def __init__(self, kind):
        self.kind = kind

    def on_train_start(self, trainer, module):
        if self.kind == "die":
            os.kill(os.getpid(), 9)
        if self.kind == "raise":
            raise KeyError(f"gone {module.hparams.seed}")
"""


@pytest.mark.parametrize(
    "recipe",
    [
        ("model.norm=batch", "optimizer=sgd", "scheduler=step", "callbacks.early_stopping.patience=1"),
        ("folds=2", "trainer.gradient_clip_val=0.5"),
    ],
)
def test_stacked_job_is_that_job_alone_whatever_its_neighbours_do(tmp_path, recipe):
    settings = (*QUICK[:2], "trainer.max_epochs=12", *recipe)
    varied = ("optimizer.lr=0.05,1e9,0.5", "seed=0,1", "dataset.split_seed=0,1")
    result = sweep(tmp_path / "sweep", *settings, *varied, ONE_CORE)
    assert result.code == 1
    assert "4 of 12 jobs failed" in result.err
    assert statuses(tmp_path / "sweep") == ["finished"] * 4 + ["diverged"] * 4 + ["finished"] * 4

    job, alone = tmp_path / "sweep" / "3", tmp_path / "alone"
    expected, got = train(alone, *settings, "optimizer.lr=0.05", "seed=1", "dataset.split_seed=1"), record(job)
    assert got["execution"]["runs_in_stack"] == 8
    assert config(job) | {"report": False} == config(alone)
    assert (got["epochs"], got["best_epochs"]) == (expected["epochs"], expected["best_epochs"])
    assert got["test"] == pytest.approx(expected["test"], abs=1e-4)
    torch.testing.assert_close(saved_weights(job), saved_weights(alone), atol=1e-4, rtol=1e-4)
    for tag in ("train/loss", "val/loss", "lr"):
        assert len(curve(job, tag)) == got["epochs"]
        assert dict(curve(job, tag)) == pytest.approx(dict(curve(alone, tag)), abs=1e-4)


def test_only_jobs_of_one_shape_with_an_exact_schedule_share_a_stack(tmp_path):
    result = sweep(tmp_path, *QUICK, "scheduler=none,plateau", "seed=0,1", "hydra.launcher.cores=2").ok()
    assert [own["execution"]["runs_in_stack"] for own in records(tmp_path)] == [2, 2, 1, 1]
    assert result.err == "4 jobs: 2 in 1 stack, 2 alone.\n"
    assert "ranked by validation accuracy" in result.out
    assert "test" not in result.out.replace(str(tmp_path), "")
    assert "\x1b" not in result.out


@pytest.mark.parametrize("launcher", ["stacked", "basic"])
def test_failed_job_is_recorded_and_a_second_start_redoes_nothing(tmp_path, launcher):
    command = (*QUICK, "model.activation=bogus,tanh", f"hydra/launcher={launcher}")
    result = sweep(tmp_path, *command)
    assert (result.code, statuses(tmp_path)) == (1, ["failed", "finished"])
    assert "model.activation=bogus is not allowed" in result.out
    assert "Traceback" not in result.err
    before = contents(tmp_path)
    assert sweep(tmp_path, *command).out == result.out
    assert {file for file, _ in contents(tmp_path).items() - before.items()} == {tmp_path / "0" / "metrics.json"}


def test_worker_that_dies_or_raises_costs_only_its_own_job(tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    fault = ("+callbacks.fault._target_=faulty.Fault", "+callbacks.fault.kind=die,raise,none")
    result = sweep(tmp_path / "sweep", *QUICK, *fault, ONE_CORE, env={"PYTHONPATH": tmp_path})
    assert (result.code, statuses(tmp_path / "sweep")) == (1, ["failed", "failed", "finished"])
    assert "died with code -9" in result.out
    assert "KeyError: 'gone 0'" in (tmp_path / "sweep" / "1" / "train.log").read_text()


def test_basic_launcher_shows_every_failure_and_logs_it_with_its_job(tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    fault = ("+callbacks.fault._target_=faulty.Fault", "+callbacks.fault.kind=raise", "hydra/launcher=basic")
    result = sweep(tmp_path / "sweep", *QUICK, *fault, "seed=0,1", env={"PYTHONPATH": tmp_path})
    assert (result.code, statuses(tmp_path / "sweep")) == (1, ["failed", "failed"])
    for job in "01":
        assert f"gone {job}" in result.out
        assert f"gone {job}" in (tmp_path / "sweep" / job / "train.log").read_text()


def test_a_range_of_fractions_has_the_values_one_would_type():
    (override,) = OverridesParser.create().parse_overrides(["model.dropout=range(0,0.35,0.1)"])
    assert choices(override) == [f"model.dropout={value}" for value in (0.0, 0.1, 0.2, 0.3)]


def test_folders_can_be_named_after_the_overrides(tmp_path):
    named = "hydra.sweep.subdir=seed_${seed}"
    sweep(tmp_path, *QUICK, "seed=4,5", named, ONE_CORE).ok()
    assert config(tmp_path / "seed_5")["seed"] == 5
    sweep(tmp_path, *QUICK, "seed=4,5", "optimizer.lr=0.1", named).refused("seed_4", "other settings or data")


def test_experiment_file_can_hold_the_sweep_and_ask_for_each_jobs_folder(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "seeds.yaml").write_text(
        "# @package _global_\ntrainer:\n  default_root_dir: ${hydra:runtime.output_dir}\n"
        "hydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      seed: 0,1\n"
    )
    mlplab("train", "experiment=seeds", "--config-dir", tmp_path, *QUICK, "hydra.sweep.dir=s", cwd=tmp_path).ok()
    assert config(tmp_path / "s" / "1")["trainer"]["default_root_dir"] == str(tmp_path / "s" / "1")


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["seed=0,1", "model.hiden=8"], ["model.hidden"]),
        (["optimizer.lr=-1,-2", "hydra/launcher=basic"], ["optimizer.lr=-1"]),
        (["seed=0,1", "trainer=ddp"], ["trainer=ddp", "hydra/launcher=basic"]),
        (["seed=0,1", "trainer=ddp", "hydra/launcher=submitit_local"], ["trainer=ddp", "submitit_local"]),
        (["seed=0,1", "resume=somewhere"], ["resume", "hydra.sweep.dir"]),
        (["optimizer.lr=interval(0.1,0.2)"], ["search=optuna"]),
        (["seed=range(1000)", "model.hidden=range(1,1000)"], ["100,000"]),
        (["seed=0,1", "hydra.launcher.cores=0"], ["hydra.launcher.cores=0"]),
        (["seed=0,1", "hydra.sweep.subdir=same"], ["one folder"]),
        (["seed=0,1", "dataset=table", "dataset.path=absent.csv"], ["absent.csv"]),
        (["search=optuna", "optimizer.lrr=interval(0.1,0.3)"], ["Did you mean optimizer.lr?"]),
        (["search=optuna", "search.trials=2,3"], ["search.trials", "one value"]),
        (["search=optuna", "search.space=3"], ["search.space", "list of ranges"]),
        (["search=optuna", "model.hidden=range(1,1000000)"], ["100,000", "interval"]),
        (["search=optuna", "seed=0,1"], ["seed cannot be searched"]),
        (["search=optuna", "hydra/launcher=submitit_local"], ["search=optuna", "submitit_local"]),
    ],
)
def test_what_cannot_work_is_refused_by_name_and_leaves_nothing(tmp_path, overrides, words):
    mlplab("train", "-m", *overrides, "hydra.sweep.dir=sweep", cwd=tmp_path).refused(*words)
    assert not list(tmp_path.iterdir())
