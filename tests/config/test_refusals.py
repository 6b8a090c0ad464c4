"""A config that cannot work is refused in a line, and leaves nothing behind."""

import subprocess
import sys

import pytest
from harness import ROOT, mlplab
from outside_parts import HERE, network


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("model.hiden=3", ["model.hiden", "model.hidden"]),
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
        ("dataset=iris task=regression", ["classes"]),
        ("dataset=linear task=multiclass", ["numbers"]),
        ("loss.class_weights=[1,2]", ["10 classes"]),
        ("dataset=iris augment=affine", ["no images"]),
        ("callbacks.early_stopping.monitor=acuracy", ["accuracy"]),
        ("model._target_=no.such.Net", ["no.such.Net"]),
        ("trainer.strategy=teleport", ["teleport"]),
        ("trainer=ddp callbacks=none", ["checkpoints"]),
    ],
)
def test_refused_by_name(tmp_path, overrides, words):
    mlplab("train", *overrides.split(), cwd=tmp_path).refused(*words)
    assert not list(tmp_path.glob("outputs/*"))


def test_outputs_that_the_loss_would_broadcast_are_refused():
    mlplab("train", "dataset=linear", *network("Flattened"), env=HERE).refused("(rows, 1)")


def test_a_file_that_a_built_in_one_would_hide_is_refused(tmp_path):
    (tmp_path / "loss").mkdir()
    (tmp_path / "loss" / "mse.yaml").write_text("_target_: torch.nn.L1Loss")
    mlplab("train", "--config-dir", tmp_path, "dataset=linear").refused("mse.yaml", "Rename")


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
