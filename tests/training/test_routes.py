"""The fast route gives what the standard loop gives, and gives way where it could not."""

import ast
import shutil
from functools import partial

import pytest
import torch
from building import data_of
from harness import ROOT, mlplab, record, require, train
from outside_parts import HERE, callback, network
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.nn import functional
from weights import assert_same_weights, checkpoint

from mlplab.data.seeding import derive_seed

# 90 training rows: 13 steps an epoch, the last of 6 rows.
IRIS = ("dataset=iris", "dataset.batch_size=7", "trainer.max_epochs=11")
TRACED = (*IRIS, "trainer.max_epochs=42", "callbacks=all_epochs")  # long enough for the full batches to be traced


def both_routes(tmp_path, *overrides):
    assert train(tmp_path / "fast", *overrides, env=HERE)["execution"]["route"] == "fast"
    assert train(tmp_path / "standard", *overrides, "speed.fast=false", env=HERE)["execution"]["route"] == "standard"
    assert "Tracing" in (tmp_path / "fast" / "train.log").read_text()
    assert_same_weights(tmp_path / "fast", tmp_path / "standard")
    assert checkpoint(tmp_path / "fast")["global_step"] == checkpoint(tmp_path / "standard")["global_step"]


@pytest.mark.parametrize(
    "recipe",
    [
        "model.norm=batch model.dropout=0.3 augment=noise",
        "optimizer=sgd scheduler=step scheduler.step_size=3 model.norm=layer model.activation=gelu loss=focal",
        "optimizer=adam_l2 optimizer.lr=0.5 scheduler=plateau scheduler.patience=0 loss.class_weights=[1,2,3]",
        "dataset=linear dataset.batch_size=4 model.hidden=[8,8] model.activation=tanh loss=huber scheduler=cosine",
        "dataset=xor dataset.size=200 folds=3 model.norm=batch model.dropout=0.1 loss.positive_weight=balanced",
        "dataset=digits dataset.batch_size=8 trainer.max_epochs=4 augment=elastic trainer.precision=bf16-mixed",
        "trainer.gradient_clip_val=0.1 trainer.precision=bf16-mixed",
        "trainer.gradient_clip_val=0.1 folds=2",
        "trainer.gradient_clip_val=0.01 +trainer.gradient_clip_algorithm=value",
    ],
)
def test_both_routes_give_the_same_weights(tmp_path, recipe):
    both_routes(tmp_path, *TRACED, *recipe.split())


def test_a_callback_may_change_the_network_between_epochs(tmp_path):
    both_routes(tmp_path, *TRACED, "model.dropout=0.1", *callback("FreezeAndDrop"))


def test_an_outside_network_is_traced(tmp_path):
    both_routes(tmp_path, *TRACED, *network("Plain"))


def test_the_fast_route_is_plain_torch(tmp_path):
    overrides = (*TRACED, "optimizer=adam", "scheduler=none")
    train(tmp_path, *overrides)

    data = data_of(*overrides)
    rows, (split,) = data.rows, data.splits(1)
    inputs, labels = rows.inputs[split.train], rows.targets[split.train, 0].long()
    features = ((inputs - inputs.mean(0)) / inputs.std(0, correction=0)).float()
    torch.manual_seed(0)
    plain = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.ReLU(), torch.nn.Linear(16, 3))
    optimizer = torch.optim.Adam(plain.parameters(), 1e-3)
    for epoch in range(42):
        for batch in torch.randperm(90, generator=torch.Generator().manual_seed(derive_seed("order", 0, epoch))).split(
            7
        ):
            optimizer.zero_grad()
            functional.cross_entropy(plain(features[batch]), labels[batch]).backward()
            optimizer.step()
    torch.testing.assert_close(list(checkpoint(tmp_path)["state_dict"].values()), list(plain.state_dict().values()))


@pytest.mark.parametrize(
    ("flag", "steps"),
    [
        ("trainer.max_steps=20", 20),
        ("trainer.max_steps=200 trainer.max_epochs=-1", 200),
        ("trainer.accumulate_grad_batches=2", 7 * 11),
        ("trainer.limit_train_batches=3", 3 * 11),
        ("trainer.fast_dev_run=true", 1),
        ("trainer.overfit_batches=2", 2 * 11),
        ("+trainer.val_check_interval=0.5", 13 * 11),
    ],
)
def test_trainer_flags_are_obeyed(tmp_path, flag, steps):
    shown = mlplab("train", *IRIS, *flag.split(), "report=false", f"hydra.run.dir={tmp_path}").ok()
    assert record(tmp_path)["execution"]["route"] == "standard"
    assert checkpoint(tmp_path)["global_step"] == steps
    assert f"standard loop because of {flag.lstrip('+').split('=')[0]}" in shown.out


@pytest.mark.parametrize("folds", [1, 2])
def test_each_members_gradient_is_clipped(tmp_path, folds):
    overrides = (*IRIS, f"folds={folds}", "optimizer=sgd", "scheduler=none", "trainer.gradient_clip_val=0.01")
    train(tmp_path, *overrides, "trainer.max_steps=1")
    steps = [state["momentum_buffer"] for state in checkpoint(tmp_path)["optimizer_states"][0]["state"].values()]
    norms = torch.cat([step.reshape(folds, -1) for step in steps], 1).norm(dim=1)
    assert norms.tolist() == pytest.approx([0.01] * folds, rel=1e-3)


def test_a_callback_that_schedules_accumulation_is_obeyed(tmp_path):
    scheduler = "lightning.pytorch.callbacks.GradientAccumulationScheduler"
    (tmp_path / "callbacks").mkdir()
    (tmp_path / "callbacks" / "own.yaml").write_text(
        f"defaults: [default]\nown: {{_target_: {scheduler}, scheduling: {{1: 13}}}}"
    )
    train(tmp_path / "run", *IRIS, "callbacks=own", "--config-dir", tmp_path)
    assert checkpoint(tmp_path / "run")["global_step"] == 13 + 10


def test_overfitting_repeats_one_batch(tmp_path):
    train(tmp_path, "dataset=digits", "loss=cross_entropy", "debug=overfit", "trainer.max_epochs=40")
    assert checkpoint(tmp_path)["callbacks"]["BestWeights"]["states"][0]["last_loss"] < 0.01


@pytest.mark.parametrize(("batch_size", "rows"), [(40, [40, 40, 10]), (89, [90]), (500, [90])])
def test_a_per_batch_callback_sees_every_batch(tmp_path, batch_size, rows):
    overrides = ("dataset=iris", f"dataset.batch_size={batch_size}", "model.norm=batch", "trainer.max_epochs=2")
    result = mlplab(
        "train", *overrides, *callback("CountBatches"), "report=false", f"hydra.run.dir={tmp_path}", env=HERE
    )
    assert f"batches {rows * 2}" in result.ok().out
    assert "CountBatches" in (tmp_path / "train.log").read_text()


@pytest.mark.parametrize("name", ["Branching", "Peeking", "Counting", "Tossing", "Routing"])
def test_python_that_a_trace_would_freeze_takes_the_standard_loop(tmp_path, name):
    assert train(tmp_path, *IRIS, "trainer.max_epochs=1", *network(name), env=HERE)["execution"]["route"] == "standard"
    assert name in (tmp_path / "train.log").read_text()


@pytest.mark.parametrize("interval", ["scheduler.interval=epoch", "~scheduler.interval"])
def test_a_schedule_spans_the_run_however_often_it_steps(tmp_path, interval):
    train(tmp_path, *IRIS, "scheduler=cosine", "scheduler.final=0.5", "optimizer.lr=0.02", interval)
    assert checkpoint(tmp_path)["optimizer_states"][0]["param_groups"][0]["lr"] == pytest.approx(0.01, rel=0.03)


def test_a_lengthened_run_goes_on_at_the_stretched_schedules_rate(tmp_path):
    train(tmp_path, *IRIS, "scheduler=cosine", "scheduler.final=0", "optimizer.lr=0.02", "trainer.max_epochs=2")
    mlplab("train", f"resume={tmp_path}", "trainer.max_epochs=4").ok()
    assert EventAccumulator(str(tmp_path)).Reload().Scalars("lr")[2].value == pytest.approx(0.01)


def test_regression_stays_in_float32(tmp_path):
    large = ("dataset=linear", "dataset.size=2000", "dataset.batch_size=256", "model.hidden=[256,256]")
    assert train(tmp_path, *large, "trainer.max_epochs=1")["execution"]["precision"] == "32-true"


def test_compiling_changes_only_the_rounding(tmp_path):
    if not shutil.which("c++"):
        require("torch.compile needs a C++ compiler")
    recipe = (*IRIS, "model.norm=batch", "model.activation=tanh")
    train(tmp_path / "traced", *recipe)
    train(tmp_path / "compiled", *recipe, "speed.compile=true")
    assert "Tracing" in (tmp_path / "compiled" / "train.log").read_text()
    assert_same_weights(tmp_path / "traced", tmp_path / "compiled", tolerance=1e-4)


@pytest.mark.parametrize(
    "breakage",
    [
        "sys.modules['torch.fx.experimental.proxy_tensor'] = None",
        "del torch._fused_adam_",
        "torch.fx.Graph.find_nodes = None",
    ],
)
def test_a_release_that_breaks_a_private_name_costs_only_speed(tmp_path, breakage):
    forget = "[sys.modules.pop(name) for name in list(sys.modules) if name.startswith('mlplab.training.fast.')]"
    before = partial(exec, f"import sys, torch; {forget}; {breakage}", {})
    shown = mlplab("train", *TRACED, "report=false", f"hydra.run.dir={tmp_path / 'broken'}", before=before).ok()
    assert "standard loop because of this release of torch or Lightning" in shown.out
    assert train(tmp_path / "sound", *TRACED)["execution"]["route"] == "fast"
    assert_same_weights(tmp_path / "broken", tmp_path / "sound")


def test_private_names_of_torch_and_lightning_stay_in_the_fast_package():
    """Any private attribute of an object other than `self` counts, unless it is known to be another library's."""
    others = {"_get_node", "_get_root", "_return_value", "_trial_id", "_replace", "_exit"}  # Hydra, Optuna, Python
    found = {
        f"{file.name}: {node.attr}"
        for file in (ROOT / "src").rglob("*.py")
        if file.parent.name != "fast"
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__")
        if node.attr not in others and ast.unparse(node.value) not in ("self", "cls")
    }
    assert not found
