"""A config that cannot work is refused in a line, and leaves nothing behind."""

import subprocess
import sys

import pytest
from harness import ROOT, mlplab
from outside_parts import HERE, loss, network


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("model.hiden=3", ["model.hiden", "model.hidden"]),
        ("lr=0.1", ["optimizer.lr"]),
        ("epochs=3", ["trainer.max_epochs"]),
        ("model.batch_size=3", ["dataset.batch_size"]),
        ("dataset.path=x.csv dataset.target=y", ["dataset=table"]),
        ("--lr 0.1", ["--lr", "KEY=VALUE"]),
        ("model.hidden = 3", ["KEY=VALUE"]),
        ("+typo=3", ["typo"]),
        ("+model.dropuot=0.1", ["model.dropuot", "dropout"]),
        ("+dataset.batchsize=1", ["batch_size"]),
        ("+trainer.max_epoch=1", ["max_epochs"]),
        ("+speed.quick=1", ["speed.quick"]),
        ("dataset=mnst", ["mnist"]),
        ("model.hidden=8,16", ["[8,16]", "-m"]),
        ("model.hidden=[8,0]", ["model.hidden"]),
        ("model.hidden=[60000,60000]", ["limit"]),
        ("model.dropout=1", ["model.dropout"]),
        ("model.activation=swish", ["silu"]),
        ("optimizer.lr=0", ["optimizer.lr"]),
        ("optimizer.lr=nan", ["optimizer.lr"]),
        ("optimizer=sgd optimizer.nesterov=true optimizer.momentum=0", ["Nesterov"]),
        ("seed=true", ["seed"]),
        ("dataset.val_size=5000", ["dataset.val_size"]),
        ("dataset.batch_size=1", ["BatchNorm"]),
        ("loss=bce", ["loss=bce", "head=multiclass"]),
        ("dataset=linear metrics=binary", ["metrics=binary"]),
        ("task=binary loss=bce", ["two classes"]),
        ("dataset=xor task=multilabel", ["task=binary"]),
        ("dataset=iris task=regression", ["classes"]),
        ("dataset=linear task=multiclass", ["numbers"]),
        ("loss.class_weights=[1,2]", ["10 classes"]),
        ("dataset=iris augment=affine", ["no images"]),
        ("callbacks.early_stopping.monitor=acuracy", ["accuracy"]),
        ("model._target_=no.such.Net", ["no.such.Net"]),
        ("model._target_=mlplab.nn.mlp.Mlp", ["mlp.py has no Mlp"]),
        ("~model._target_", ["_target_"]),
        ("trainer.strategy=teleport", ["teleport"]),
        ("trainer=ddp callbacks=none", ["checkpoints"]),
    ],
)
def test_refused_by_name(tmp_path, overrides, words):
    mlplab("train", *overrides.split(), cwd=tmp_path).refused(*words)
    assert not list(tmp_path.glob("outputs/*"))


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["dataset=linear", *network("Flattened")], "(rows, 1)"),  # the loss would broadcast it
        (network("Misshapen"), "outside_parts.py, line"),
        (network("Unsaved"), "register_buffer"),
        (network("AlwaysDropping"), "random outside training"),
        (network("Mixing"), "alone than in a batch"),
        (network("Squashed"), "softmax"),
        (loss("Sharpening"), "in place"),
        (loss("ErrorRate"), "no gradient"),
        (["+metrics.scores.own=sklearn.metrics.f1_score"], "Outcome"),
    ],
)
def test_own_code_that_would_give_a_wrong_result_is_refused(tmp_path, overrides, words):
    mlplab("train", *overrides, cwd=tmp_path, env=HERE).refused(words)
    assert not list(tmp_path.glob("outputs/*"))


@pytest.mark.parametrize(
    ("option", "text", "words"),
    [
        ("loss=mse", "_target_: torch.nn.L1Loss", "Rename"),  # the built-in file would hide it
        ("model=own", "_target_: a.B\n width: [3", "own.yaml"),
        ("optimizer=own", "_target_: torch.optim.RMSprop", "lack lr"),
        ("dataset=own", "dataset: {_target_: a.B}", "@package"),
        ("dataset=own", "defaults: [override /task: binary]", "@package"),
    ],
)
def test_a_faulty_file_of_ones_own_is_refused(tmp_path, option, text, words):
    file = tmp_path / f"{option.replace('=', '/')}.yaml"
    file.parent.mkdir()
    file.write_text(text)
    mlplab("train", "--config-dir", tmp_path, *["dataset=linear"] * ("dataset" not in option), option).refused(words)


@pytest.mark.parametrize(
    "arguments", ["--help", "--cfg job", "dataset=mnst", "model.hiden=3", "+typo=1", "model.dropout=2"]
)
def test_answered_before_torch_is_imported(tmp_path, arguments):
    command = [sys.executable, "-X", "importtime", ROOT / "train.py", *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == (0 if arguments.startswith("--") else 1)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "hydra" in imported
    assert "torch" not in imported
