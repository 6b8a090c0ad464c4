"""Kills, full disks, forbidden writes and damaged files, through the real commands."""

import os
import random
import shutil
import signal
from functools import partial

import psutil
import pytest
import torch
from harness import Command, mlplab, record, train
from mishaps import count_writes, fill_disk_at_write, heed_permissions, read_only, signal_at_write
from sweeping import curve, wait_for_end
from weights import assert_same_weights, checkpoint, saved_weights

from mlplab.runs.saved_model import load_model

RECIPE = ("dataset=xor", "dataset.size=100", "dataset.noise=0.4", "trainer.max_epochs=3", "report=false")
COMMANDS = {
    "single": ("model.dropout=0.2",),
    "folds": ("folds=2",),
    "stack": ("-m", "seed=0,1", "hydra.launcher.cores=1"),
    "workers": ("-m", "model.hidden=4,8", "hydra.launcher.cores=2"),
}


def runs_in(folder):
    return sorted(file.parent for file in folder.rglob("metrics.json"))


@pytest.mark.parametrize("kind", COMMANDS)
def test_stopped_at_any_write_it_goes_on_to_the_same_result(tmp_path, kind):
    is_sweep = "-m" in COMMANDS[kind]

    def command(folder, before=None):
        place = f"hydra.{'sweep' if is_sweep else 'run'}.dir={folder}"
        return mlplab("train", *COMMANDS[kind], *RECIPE, place, before=before)

    whole, tally = tmp_path / "whole", tmp_path / "tally"
    command(whole, partial(count_writes, whole, tally)).ok()
    faults = {
        -9: partial(signal_at_write, number=signal.SIGKILL),
        143: partial(signal_at_write, number=signal.SIGTERM),
        1: fill_disk_at_write,
    }
    draw, writes = random.Random(kind), int(tally.read_text())
    for third, (code, fault) in zip(draw.sample(range(3), 3), faults.items(), strict=True):
        folder = tmp_path / str(code)
        stopped = command(folder, partial(fault, folder, 1 + int((third + draw.random()) / 3 * writes)))
        assert stopped.refused(*["No space left"] * (code == 1)).code == code
        finished = {run: record(run) for run in runs_in(folder) if record(run)["status"] == "finished"}
        for run in finished:
            load_model(run)

        (mlplab("train", f"resume={folder}") if (folder / "config.yaml").exists() else command(folder)).ok()
        assert all(record(run) == before for run, before in finished.items())
        for expected, run in zip(runs_in(whole), runs_in(folder), strict=True):
            assert_same_weights(expected, run, tolerance=1e-4 * (kind == "stack"))
            assert checkpoint(run, "best")["epoch"] == checkpoint(expected, "best")["epoch"]
            assert dict(curve(run, "val/loss")) == pytest.approx(dict(curve(expected, "val/loss")), abs=1e-4)
        assert not list(folder.rglob("*.partial"))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    train(folder, *RECIPE, "scheduler=cosine")
    return folder


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def test_resuming_mends_everything_but_the_last_checkpoint(original, run):
    for name in ("metrics.json", "checkpoints/best.ckpt", "model/weights.safetensors"):
        os.truncate(run / name, 100)
    assert "metrics.json is damaged" in mlplab("compare", run).out
    mlplab("export", run, "-o", "model.onnx").refused("damaged", f"resume={run}")
    mlplab("train", *RECIPE, f"hydra.run.dir={run}", f"resume={run}").ok()  # the first command, repeated
    assert_same_weights(original, run)
    torch.testing.assert_close(checkpoint(run, "best")["state_dict"], checkpoint(original, "best")["state_dict"])
    assert record(run) | {"train_seconds": 0} == record(original) | {"train_seconds": 0}


@pytest.mark.parametrize("lost", ["metrics.json", "checkpoints/last.ckpt"])
def test_changed_data_is_noticed_without_the_record_or_the_checkpoint(run, lost):
    (run / lost).unlink()
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("data_seed: 0", "data_seed: 1"))
    mlplab("train", f"resume={run}").refused("data has changed")


def test_a_config_cut_short_or_lost_costs_no_weights(original, run):
    os.truncate(run / "config.yaml", (run / "config.yaml").read_text().index("\ndataset:"))
    mlplab("train", f"resume={run}").refused("config.yaml is damaged")
    (run / "config.yaml").unlink()
    mlplab("train", *RECIPE, "seed=1", f"hydra.run.dir={run}").refused("already holds a run")
    assert_same_weights(original, run)


def test_a_write_that_is_not_allowed_is_named_and_the_model_stays(original, run):
    resume = partial(mlplab, "train", f"resume={run}", "trainer.max_epochs=5", before=heed_permissions)
    for folder in (run, run / "checkpoints", run / "model"):
        with read_only(folder):
            resume().refused("Permission denied", str(folder))
        torch.testing.assert_close(saved_weights(run), saved_weights(original))
    resume().ok()
    rates = dict(curve(run, "lr"))
    assert list(rates) == [1, 2, 3, 4, 5]
    assert rates[5] > rates[1] / 20  # the schedule has stretched past its first end


def test_a_checkpoint_is_found_as_typed_and_a_refusal_leaves_the_working_folder(run, tmp_path):
    run.rename(tmp_path / "epoch=3 (1)")
    (here := tmp_path / "here").mkdir()
    mlplab("train", "resume=~/epoch=3 (1)/checkpoints/last.ckpt", cwd=here, env={"HOME": tmp_path}).ok()
    mlplab("train", "model.dropout=2", "hydra.run.dir=.", cwd=here).refused("model.dropout")
    assert not list(here.iterdir())


def test_a_new_monitor_is_not_held_to_the_old_ones_best(tmp_path):
    train(tmp_path, *RECIPE, "callbacks=best_accuracy")
    mlplab("train", f"resume={tmp_path}", "trainer.max_epochs=4", "callbacks.early_stopping.monitor=loss").ok()
    assert record(tmp_path)["best_epochs"] == [4]


def test_sigterm_ends_every_process_of_a_ddp_run(tmp_path):
    endless = ("trainer=ddp", "trainer.max_epochs=100000", "callbacks=all_epochs")
    command = Command("train", *RECIPE, *endless, f"hydra.run.dir={tmp_path}")
    command.wait_until((tmp_path / "checkpoints" / "last.ckpt").exists)
    processes = psutil.Process(command.pid).children()
    os.kill(command.pid, signal.SIGTERM)
    assert (command.wait().code, record(tmp_path)["status"]) == (143, "interrupted")
    assert len(processes) >= 2
    wait_for_end(processes)
