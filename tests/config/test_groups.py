"""Groups combine without leaking into each other."""

import copy
import itertools

import pytest
import yaml
from harness import real_data

from mlplab.config.composing import CONF, Request
from mlplab.errors import UserError
from mlplab.training.experiment import Experiment
from mlplab.training.fitting import optimization_of

DATASETS = ["digits", "iris", "linear", "xor", "banknote", "mnist", "fashion_mnist"]
OPTIMIZERS = ["sgd", "adam", "adamw"]
SCHEDULERS = ["none", "step", "cosine", "warmup_decay", "plateau"]


def option(group, name):
    return yaml.safe_load((CONF / group / f"{name}.yaml").read_text())


@pytest.mark.parametrize("dataset", DATASETS)
def test_every_dataset_takes_every_optimizer_and_schedule_as_written(dataset):
    if folder := {"banknote": "banknote", "mnist": "MNIST", "fashion_mnist": "FashionMNIST"}.get(dataset):
        real_data(folder)
    (fold,) = Experiment.prepare(Request((f"dataset={dataset}",)).compose()).folds
    features, targets = fold.train.sample(0, rows=32)
    for optimizer_name, scheduler_name in itertools.product(OPTIMIZERS, SCHEDULERS):
        config = Request((f"dataset={dataset}", f"optimizer={optimizer_name}", f"scheduler={scheduler_name}")).compose()
        assert config["optimizer"] == option("optimizer", optimizer_name)
        assert config["scheduler"] == option("scheduler", scheduler_name)

        network = copy.deepcopy(fold.member.network).eval()
        optimizer, _ = optimization_of([config], 1).build(network, fold.loss, total_steps=10)
        before = fold.loss(network(features), targets)
        before.backward()
        optimizer.step()
        assert fold.loss(network(features), targets) < before


def test_an_own_dataset_may_give_a_familiar_key_another_meaning():
    own = ("dataset=xor", "dataset._target_=own.Data")
    assert Request((*own, "dataset.noise=gaussian")).compose()["dataset"]["noise"] == "gaussian"
    with pytest.raises(UserError, match="batch_size"):
        Request((*own, "dataset.batch_size=0")).compose()


def test_a_classic_experiment_inherits_nothing_from_the_tuned_recipe():
    config = Request(("experiment=mnist_basic",)).compose()
    assert config["optimizer"] == option("optimizer", "adam")
    assert config["loss"] == option("loss", "cross_entropy")
    assert config["scheduler"] == option("scheduler", "none")
    assert config["model"] == option("model", "mlp") | {"hidden": [128]}
