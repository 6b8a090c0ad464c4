"""Groups combine without leaking into each other."""

import copy
import itertools

import pytest
import yaml
from building import module_and_data
from harness import real_data

from mlplab.config.composing import CONF, CommandLine
from mlplab.errors import UserError
from mlplab.training.optimization import Optimization
from mlplab.training.parts import part_of

DATASETS = ["digits", "iris", "linear", "xor", "banknote", "mnist", "fashion_mnist"]
OPTIMIZERS = ["sgd", "adam", "adamw"]
SCHEDULERS = ["none", "step", "cosine", "warmup_decay", "plateau"]


def option(group, name):
    return yaml.safe_load((CONF / group / f"{name}.yaml").read_text())


@pytest.mark.parametrize("dataset", DATASETS)
def test_every_dataset_takes_every_optimizer_and_schedule_as_written(dataset):
    if folder := {"banknote": "banknote", "mnist": "MNIST", "fashion_mnist": "FashionMNIST"}.get(dataset):
        real_data(folder)
    module, data = module_and_data(f"dataset={dataset}")
    features, targets = data.prepared.folds[0].train.sample(0, 32)
    for optimizer_name, scheduler_name in itertools.product(OPTIMIZERS, SCHEDULERS):
        config = CommandLine(
            (f"dataset={dataset}", f"optimizer={optimizer_name}", f"scheduler={scheduler_name}")
        ).compose()
        assert config.optimizer.to_dict() == option("optimizer", optimizer_name)
        assert config.scheduler.to_dict() == option("scheduler", scheduler_name)

        network = copy.deepcopy(module.network).eval()
        scheduler = part_of(config.scheduler, "scheduler") if config.scheduler.import_path else None
        optimizer, _ = Optimization(part_of(config.optimizer, "optimizer"), scheduler).build(
            network, module.loss, total_steps=10
        )
        before = module.loss(network(features), targets)
        before.backward()
        optimizer.step()
        assert module.loss(network(features), targets) < before


def test_an_own_dataset_may_give_a_familiar_key_another_meaning():
    own = ("dataset=xor", "dataset._target_=own.Data")
    assert CommandLine((*own, "dataset.noise=gaussian")).compose().dataset.arguments["noise"] == "gaussian"
    with pytest.raises(UserError, match="batch_size"):
        CommandLine((*own, "dataset.batch_size=0")).compose()


def test_a_classic_experiment_inherits_nothing_from_the_tuned_recipe():
    config = CommandLine(("experiment=mnist_basic",)).compose()
    assert config.optimizer.to_dict() == option("optimizer", "adam")
    assert config.loss.to_dict() == option("loss", "cross_entropy")
    assert config.scheduler.to_dict() == option("scheduler", "none")
    assert config.model.to_dict() == option("model", "mlp") | {"hidden": [128]}
