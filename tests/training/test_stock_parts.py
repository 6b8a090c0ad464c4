"""Lightning's own callbacks and flags, and Hydra's own syntax, through the command."""

import pytest
import torch
from harness import ROOT, mlplab, record, train
from outside_parts import HERE, callback
from sweeping import curve
from weights import assert_same_weights, checkpoint, saved_weights

from mlplab.api import split_overrides

IRIS = ("dataset=iris", "trainer.max_epochs=10")
OUTPUT = "members.0.network.output.weight"


def stock(name, **settings):
    own = "".join(f",{key}:{value}" for key, value in settings.items())
    return [f"+callbacks.stock={{_target_:lightning.pytorch.callbacks.{name}{own}}}"]


@pytest.mark.parametrize("norm", ["none", "batch"])
def test_the_stochastic_weight_average_is_what_is_scored_and_saved(tmp_path, norm):
    impatient = ("scheduler=none", "optimizer.lr=0.3", "callbacks.early_stopping.patience=1", f"model.norm={norm}")
    recipe = (*IRIS, *impatient, *stock("StochasticWeightAveraging", swa_lrs=0.05, swa_epoch_start=6))
    watched, fast = tmp_path / "watched", tmp_path / "fast"
    train(watched, *recipe, *callback("SaveWeights"), env=HERE)
    starts = torch.load(watched / "seen.pt")["start"]
    torch.testing.assert_close(saved_weights(watched)[OUTPUT], torch.stack(starts[5:10]).mean(0))

    result = train(fast, *recipe)
    assert result["execution"]["route"] == "fast"
    torch.testing.assert_close(saved_weights(fast), saved_weights(watched))
    assert checkpoint(fast, "best")["state_dict"]["network.output.weight"].equal(saved_weights(fast)[OUTPUT])
    mlplab("train", f"resume={fast}").ok()
    assert record(fast)["test"] == result["test"]


@pytest.mark.parametrize("choice", ["callbacks=default", "callbacks=last_epoch", "dataset.val_size=0"])
def test_the_moving_average_is_what_is_scored_and_saved(tmp_path, choice):
    recipe = (*IRIS, choice, "scheduler=none", "optimizer.lr=0.5", *stock("EMAWeightAveraging", decay=0.8))
    result = train(tmp_path, *recipe, *callback("SaveWeights"), env=HERE)
    average, *later = torch.load(tmp_path / "seen.pt")["step"]
    for weights in later[: (len(later) + 1) // 10 * result["best_epochs"][0] - 1]:
        average = 0.8 * average + 0.2 * weights
    torch.testing.assert_close(saved_weights(tmp_path)[OUTPUT], average)
    if result["val"]:
        assert result["val"]["loss"] == pytest.approx(dict(curve(tmp_path, "val/loss"))[result["best_epochs"][0]])


def test_stock_early_stopping_can_take_the_place_of_mlplabs(tmp_path):
    recipe = (*IRIS, "scheduler=none", "optimizer.lr=0.3", "callbacks.early_stopping.patience=2")
    recipe += ("trainer.max_epochs=50", "callbacks.early_stopping.monitor=val/loss")
    own = train(tmp_path / "own", *recipe)
    result = train(
        tmp_path / "stock", *recipe, "callbacks.early_stopping._target_=lightning.pytorch.callbacks.EarlyStopping"
    )
    assert (result["execution"]["route"], result["epochs"]) == ("fast", own["epochs"])
    assert result["epochs"] == result["best_epochs"][0] + 2 < 50
    assert_same_weights(tmp_path / "own", tmp_path / "stock")
    mlplab("train", f"resume={tmp_path / 'stock'}").ok()
    assert record(tmp_path / "stock")["epochs"] == result["epochs"]
    mlplab("train", f"resume={tmp_path / 'stock'}", "callbacks.early_stopping.patience=50").ok()
    assert record(tmp_path / "stock")["epochs"] == 50


def test_stock_callbacks_in_the_default_slots_keep_the_best_epoch_and_the_runs_checkpoints(tmp_path):
    slots = {"early_stopping": "EarlyStopping", "checkpoint": "ModelCheckpoint"}
    swapped = [f"callbacks.{slot}._target_=lightning.pytorch.callbacks.{name}" for slot, name in slots.items()]
    result = train(tmp_path, *IRIS, *swapped, "callbacks.early_stopping.monitor=val/accuracy")
    assert result["val"]["accuracy"] == pytest.approx(max(score for _, score in curve(tmp_path, "val/accuracy")))
    assert (checkpoint(tmp_path)["epoch"], checkpoint(tmp_path, "best")["epoch"]) == (9, result["best_epochs"][0] - 1)


@pytest.mark.parametrize(
    ("added", "route"),
    [
        (stock("ModelCheckpoint", monitor="val/f1", mode="max"), "fast"),
        (stock("ModelCheckpoint", monitor="epoch", mode="max"), "fast"),
        (stock("LearningRateMonitor"), "fast"),
        (stock("LearningRateMonitor", logging_interval="epoch"), "fast"),
        (stock("EMAWeightAveraging", update_every_n_steps=0, update_starting_at_epoch=1), "fast"),
        (stock("ModelCheckpoint", every_n_train_steps=4), "standard"),
        (stock("LearningRateMonitor", logging_interval="step"), "standard"),
    ],
)
def test_stock_callbacks_keep_the_fast_route_unless_they_act_on_steps(tmp_path, added, route):
    shown = mlplab("train", *IRIS, *added, "report=false", f"hydra.run.dir={tmp_path}").ok()
    assert record(tmp_path)["execution"]["route"] == route
    assert ("standard loop because of the callback" in shown.out) == (route == "standard")
    assert len(list(tmp_path.glob("checkpoints/*.ckpt"))) == 2 + ("ModelCheckpoint" in added[0])


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (stock("EarlyStopping", monitor="val_loss"), ["val_loss", "val/loss"]),
        ([*stock("EarlyStopping", monitor="val/loss"), "dataset.val_size=0"], ["val/loss", "not logged"]),
        ([*stock("EMAWeightAveraging"), "trainer=ddp"], ["EMAWeightAveraging", "devices=1"]),
        ([*stock("StochasticWeightAveraging", swa_lrs=0.1), "folds=2", "model.norm=batch"], ["BatchNorm", "folds=1"]),
        (["logger=null"], ["logger=none"]),
        (["logger=[csv,tensorbord]"], ["Did you mean tensorboard?"]),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, overrides, words):
    mlplab("train", *IRIS, *overrides, cwd=tmp_path).refused(*words)


def test_a_callbacks_state_is_loaded_or_named_and_never_called_damage(tmp_path):
    for kind in ("numpy", "object"):
        train(tmp_path / kind, *IRIS, *callback("Remember"), f"+callbacks.own.kind={kind}", env=HERE)
    mlplab("train", f"resume={tmp_path / 'numpy'}", "trainer.max_epochs=11", env=HERE).ok()
    refused = mlplab("train", f"resume={tmp_path / 'object'}", env=HERE).refused("fractions.Fraction", "callback")
    assert "Delete" not in refused.err


def test_automatic_devices_and_slurms_variables_give_the_plain_run(tmp_path):
    slurm = {"SLURM_NTASKS": 4, "SLURM_JOB_NAME": "job", "SLURM_JOB_ID": 7, "SLURM_NODELIST": "localhost"}
    slurm |= {"SLURM_PROCID": 2, "SLURM_LOCALID": 2, "SLURM_NODEID": 0, "SLURM_NNODES": 1}
    train(tmp_path / "plain", *IRIS)
    train(tmp_path / "auto", *IRIS, "trainer.devices=auto")
    train(tmp_path / "slurm", *IRIS, env=slurm)
    for name in ("auto", "slurm"):
        assert_same_weights(tmp_path / "plain", tmp_path / name)
        assert curve(tmp_path / name, "val/loss") == curve(tmp_path / "plain", "val/loss")


def test_any_ddp_strategy_spawns_its_processes(tmp_path):
    strategy = ("trainer.strategy=ddp_find_unused_parameters_true", "trainer.devices=2", "logger=[tensorboard,csv]")
    assert train(tmp_path, "dataset=iris", "trainer.max_epochs=2", *strategy)["epochs"] == 2
    assert [epoch for epoch, _ in curve(tmp_path, "val/loss")] == [1, 2]
    header, *rows = (tmp_path / "metrics.csv").read_text().splitlines()
    assert {"val/loss", "test/accuracy"} <= set(header.split(","))
    assert {row.count(",") for row in rows} == {header.count(",")}


def test_a_tables_rate_curve_peaks_at_the_rate_that_was_set(tmp_path):
    table = ("dataset=table", f"dataset.path={ROOT / 'examples/tables/churn.csv'}", "dataset.target=Churn")
    train(tmp_path, *table, "scheduler=none", "optimizer.lr=0.004", "trainer.max_epochs=2", "folds=2")
    assert [rate for _, rate in curve(tmp_path, "lr")] == pytest.approx([0.004] * 2)


def test_hydras_own_syntax_works(tmp_path):
    options = tmp_path / "lr=0.1"
    (options / "model").mkdir(parents=True)
    (options / "model" / "own.yaml").write_text("defaults: [mlp]\nhidden: 3\n")
    train(tmp_path / "run", *IRIS, "--config-dir", options, "model=own", "++metrics.monitor=f1")
    assert "ranked by validation f1" in mlplab("compare", tmp_path / "run").ok().out
    mlplab("train", f"++resume={tmp_path / 'run'}", "++trainer.max_epochs=11").ok()
    assert record(tmp_path / "run")["epochs"] == 11


def test_a_string_of_overrides_keeps_a_windows_path():
    typed = r'dataset.path=C:\data\new.csv "dataset.target=unit price"'
    assert split_overrides(typed) == [r"dataset.path=C:\data\new.csv", "dataset.target=unit price"]
