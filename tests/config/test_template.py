"""Writing values into a composed config must give what Hydra gives."""

import random
from dataclasses import replace

import hydra
import pytest

from mlplab.config.composing import CONF, CommandLine, checked
from mlplab.errors import UserError

GROUPS = [["dataset=iris"], ["experiment=xor", "optimizer=sgd"], ["dataset=table", "task=binary"]]
VALUES = [
    *("seed=3", "folds=2", "model.hidden=[8,4]", "optimizer.lr=1e-2", "dataset.scaling='none'", "model.norm=null"),
    *("callbacks.early_stopping.patience=null", "calibrate=true", "speed.fast=false", "dataset.split_seed=${seed}"),
]


def by_hydra(overrides, config_dir=None):
    search_path = [f"hydra.searchpath=[file://{config_dir}]"] if config_dir else []
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        composed = hydra.compose("config", [*overrides, *search_path], return_hydra_config=True)
    return checked(composed, composed.hydra.runtime.choices, overrides)


def test_drawn_overrides_give_hydras_config():
    draw, first = random.Random(0), CommandLine()
    for groups in GROUPS * 2:
        overrides = (*groups, *draw.sample(VALUES, 4))
        assert replace(first, overrides=overrides).compose() == by_hydra(overrides), overrides


def test_jobs_share_a_template_and_no_values():
    first = CommandLine(("model.hidden=[8]", "seed=1"))
    first.compose().optimizer.betas.clear()
    second = replace(first, overrides=("seed=2",)).compose()
    assert len(first.templates) == 1
    assert second == by_hydra(["seed=2"])


def test_interpolations_follow_the_value_that_they_name(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "tied.yaml").write_text("# @package _global_\ndataset:\n  split_seed: ${seed}\n")
    assert CommandLine(("experiment=tied", "seed=7"), (str(tmp_path),)).compose().dataset.split_seed == 7


def test_misspelt_key_is_still_refused():
    with pytest.raises(UserError, match=r"Did you mean model\.hidden"):
        CommandLine(("model.hiden=8",)).compose()
