import os
import pickle
import random
import signal

import harness
import numpy as np
import pytest
import torch
from lightning.pytorch import Callback

import mlplab

QUICK = ["dataset=iris", "trainer.max_epochs=3", "speed.fast=false", "report=false"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_training_repeats_equals_the_command_and_leaves_the_process_as_it_was(tmp_path, capsys):
    before = torch.get_rng_state(), torch.get_num_threads(), signal.getsignal(signal.SIGINT)
    generators = random.getstate(), pickle.dumps(np.random.get_state())
    first = mlplab.train(QUICK)
    assert f"Run folder: {first.path.relative_to(tmp_path)}" in capsys.readouterr().out
    with pytest.raises(mlplab.UserError, match=r"Did you mean model\.hidden"):
        mlplab.train([*QUICK, "model.hiden=4"])
    with torch.no_grad():
        again, other = (mlplab.train(" ".join([*QUICK, f"seed={seed}"]), verbose=False) for seed in (0, 1))
    assert capsys.readouterr() == ("", "")
    assert first.test == again.test == harness.train(tmp_path / "command", *QUICK)["test"] != other.test
    assert sorted((tmp_path / "outputs").iterdir()) == [first.path, again.path, other.path]
    assert mlplab.load(first).predict([5.1, 3.5, 1.4, 0.2]).shape == (1, 4)
    assert torch.equal(before[0], torch.get_rng_state())
    assert generators == (random.getstate(), pickle.dumps(np.random.get_state()))
    assert before[1:] == (torch.get_num_threads(), signal.getsignal(signal.SIGINT))


class Residual(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.inner, self.output = torch.nn.Linear(inputs, inputs), torch.nn.Linear(inputs, outputs)

    def forward(self, features):
        return self.output(features + self.inner(features).relu())


def test_an_outside_network_loads_only_when_it_is_handed_over(tmp_path, monkeypatch):
    monkeypatch.setattr("__main__.Residual", Residual, raising=False)  # as in a notebook
    (tmp_path / "mine" / "model").mkdir(parents=True)
    (tmp_path / "mine" / "model" / "residual.yaml").write_text("_target_: __main__.Residual")
    run = mlplab.train([*QUICK, "model=residual"], config_dirs=["mine"])
    with pytest.raises(mlplab.UserError, match=r"mlplab\.load\(RUN, Residual\)"):
        mlplab.load(run)
    assert isinstance(mlplab.load(run, Residual).model.members[0].network, Residual)


class PressCtrlC(Callback):
    def on_train_epoch_start(self, trainer, module):
        os.kill(os.getpid(), signal.SIGINT)


def test_ctrl_c_is_a_keyboard_interrupt(monkeypatch):
    monkeypatch.setattr("__main__.PressCtrlC", PressCtrlC, raising=False)
    with pytest.raises(KeyboardInterrupt):
        mlplab.train([*QUICK, "+callbacks.stop._target_=__main__.PressCtrlC"])


def test_a_sweep_is_refused():
    with pytest.raises(mlplab.UserError, match="loop"):
        mlplab.train(["-m", "seed=0,1"])
