"""Stopping, resuming, diverging, and never losing a run."""

import os
import shutil
import signal

import pytest
from harness import Command, mlplab, record, train
from outside_parts import HERE
from weights import assert_same_weights, checkpoint, saved_weights

RECIPE = ("dataset=xor", "dataset.size=300", "dataset.batch_size=4", "dataset.noise=0.4", "trainer.max_epochs=12")
RANDOM = (*RECIPE, "model.norm=batch", "model.dropout=0.2", "augment=noise", "report=false")


def resume(folder, *overrides, **options):
    return mlplab("train", f"resume={folder}", *overrides, **options)


def test_the_seed_decides_the_result(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        train(tmp_path / name, *RANDOM, f"seed={seed}")
    assert_same_weights(tmp_path / "a", tmp_path / "b")
    one, other = (saved_weights(tmp_path / name) for name in "ac")
    assert not one["members.0.network.output.weight"].equal(other["members.0.network.output.weight"])
    assert one["members.0.preprocessor.mean"].equal(other["members.0.preprocessor.mean"])  # the same split


@pytest.mark.parametrize(
    ("name", "code", "status", "recipe"),
    [
        ("SIGINT", 130, "interrupted", ""),
        ("SIGTERM", 143, "interrupted", "speed.fast=false optimizer=sgd scheduler=step scheduler.step_size=2"),
        ("SIGKILL", -9, "running", "scheduler=plateau scheduler.patience=0"),
        ("SIGKILL", -9, "running", "folds=3 scheduler=none callbacks.early_stopping.patience=3"),
        ("SIGTERM", 143, "interrupted", "dataset.batch_size=500"),
    ],
)
def test_a_stopped_run_ends_on_the_same_weights(tmp_path, name, code, status, recipe):
    whole, broken = tmp_path / "whole", tmp_path / "broken (1) 数据"
    train(whole, *RANDOM, *recipe.split())
    stop = signal_at(name, 3)
    stopped = mlplab("train", *RANDOM, *recipe.split(), *stop, f"hydra.run.dir={broken}", env=HERE)
    assert (stopped.code, record(broken)["status"]) == (code, status)
    assert "Traceback" not in stopped.err
    assert checkpoint(broken)["epoch"] == 2

    resume(broken, cwd=tmp_path, env=HERE).ok()
    assert_same_weights(whole, broken)
    assert [record(broken)[key] for key in ("status", "epochs", "test")] == [
        record(whole)[key] for key in ("status", "epochs", "test")
    ]
    assert sorted(tmp_path.iterdir()) == [broken, whole]


def signal_at(name, epoch):
    return [f"+callbacks.own={{_target_:outside_parts.SignalOnce,name:{name},epoch:{epoch}}}"]


def test_a_run_killed_before_its_first_checkpoint_starts_again(tmp_path):
    train(tmp_path / "whole", *RANDOM)
    mlplab("train", *RANDOM, *signal_at("SIGKILL", 0), f"hydra.run.dir={tmp_path / 'broken'}", env=HERE)
    resume(tmp_path / "broken", env=HERE).ok()
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")


def test_a_finished_run_can_be_given_more_epochs_and_patience(tmp_path):
    impatient = (*RANDOM, "scheduler=none", "optimizer.lr=0.1", "callbacks.early_stopping.patience=1")
    stopped = train(tmp_path, *impatient)
    assert stopped["epochs"] == stopped["best_epochs"][0] + 1 < 12
    resume(tmp_path).ok()
    assert (record(tmp_path)["epochs"], record(tmp_path)["test"]) == (stopped["epochs"], stopped["test"])
    resume(tmp_path, "callbacks.early_stopping.patience=null", "trainer.max_epochs=15").ok()
    assert record(tmp_path)["epochs"] == 15


@pytest.mark.parametrize("wait", ["", "scheduler=none +trainer.min_epochs=11", "scheduler=none +trainer.min_steps=495"])
def test_patience_waits_for_the_schedule_and_the_trainers_minimum(tmp_path, wait):
    impatient = (*RANDOM, "optimizer.lr=0.3", "callbacks.early_stopping.patience=1")
    assert train(tmp_path, *impatient, *wait.split())["epochs"] >= 11


def test_the_best_epoch_is_what_is_saved(tmp_path):
    result = train(tmp_path, *RANDOM, "scheduler=none", "optimizer.lr=0.3", "dataset.batch_size=8")
    best = checkpoint(tmp_path, "best")
    assert best["epoch"] + 1 == result["best_epochs"][0] < 12
    assert checkpoint(tmp_path)["epoch"] + 1 == result["epochs"]  # also after epochs that were no better
    assert best["state_dict"]["network.output.weight"].equal(saved_weights(tmp_path)["members.0.network.output.weight"])
    lowest = checkpoint(tmp_path)["callbacks"]["BestWeights"]["states"][0]["best_score"]
    assert result["val"]["loss"] == pytest.approx(lowest)


@pytest.fixture
def finished(tmp_path):
    train(tmp_path / "run", *RECIPE, "trainer.max_epochs=2")
    return tmp_path / "run"


def test_a_run_is_never_overwritten(finished):
    def contents():
        return {path: path.read_bytes() for path in finished.rglob("*") if path.is_file()}

    before = contents()
    mlplab("train", "dataset=iris", f"hydra.run.dir={finished}").refused("already holds a run")
    resume(finished, "model.hidden=3").refused("model.hidden")
    resume(finished, "trainer.max_epochs=1").refused("2 epochs")
    resume(finished / "nothing").refused("config.yaml")
    assert contents() == before


def test_damage_and_changed_data_are_named(finished):
    config = finished / "config.yaml"
    stored = config.read_text()
    config.write_text(stored.replace("data_seed: 0", "data_seed: 1"))
    resume(finished).refused("data has changed")
    config.write_text(stored)
    os.truncate(finished / "checkpoints" / "last.ckpt", 500)
    resume(finished).refused("last.ckpt", "damaged")
    assert record(finished)["status"] == "finished"


def test_a_checkpoint_that_cannot_be_written_fails_the_run(finished):
    shutil.rmtree(finished / "checkpoints")
    (finished / "checkpoints").touch()
    resume(finished).refused("checkpoints")
    assert record(finished)["status"] == "failed"


def test_a_running_run_is_locked(tmp_path):
    running = Command(
        "train", *RECIPE, "trainer.max_epochs=100000", "callbacks=all_epochs", f"hydra.run.dir={tmp_path}"
    )
    running.wait_until((tmp_path / "checkpoints" / "last.ckpt").exists)
    try:
        resume(tmp_path).refused("Another process")
    finally:
        os.kill(running.pid, signal.SIGTERM)
    assert "resume=" in running.wait().err


def test_runs_started_together_get_their_own_folders(tmp_path):
    for command in [Command("train", *RECIPE, "trainer.max_epochs=1", "report=false", cwd=tmp_path) for _ in range(2)]:
        command.wait().ok()
    assert [record(folder)["status"] for folder in (tmp_path / "outputs").iterdir()] == ["finished"] * 2


@pytest.mark.parametrize(
    "recipe", ["dataset=linear optimizer=sgd", "model.norm=none optimizer=adam scheduler=none dataset.batch_size=512"]
)
def test_divergence_is_reported(tmp_path, recipe):
    overrides = (*recipe.split(), "optimizer.lr=1000", "trainer.max_epochs=5", f"hydra.run.dir={tmp_path}")
    mlplab("train", *overrides).refused("diverged", "optimizer.lr=100")
    assert record(tmp_path)["status"] == "diverged"
    assert not (tmp_path / "model").exists()
