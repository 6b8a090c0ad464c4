"""Run this file as a script, with `tests` on PYTHONPATH, to save the models of a new format.

Those of a released format are never made again: they show that today's code still opens them.
"""

import json
import shutil
import tempfile
from pathlib import Path

import polars as pl
import pytest
from harness import mlplab
from polars.testing import assert_frame_equal
from shipping import Runs, customers

from mlplab import UserError, load
from mlplab.runs.saved_model import FORMAT_VERSION

HERE = Path(__file__).parent
MODELS = {"plain": "iris", "ensemble": "binary"}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", MODELS)
def test_a_model_of_every_format_gives_the_predictions_it_gave_then(version, name):
    folder = HERE / f"format_{version}" / name
    expected = pl.read_csv(folder / "predictions.csv")
    assert_frame_equal(load(folder).predict(folder / "rows.csv"), expected, abs_tol=1e-5)


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(HERE / "format_1" / "plain", tmp_path / "model")


def edit(model, **changes):
    (model / "model.json").write_text(json.dumps(json.loads((model / "model.json").read_text()) | changes))


DAMAGE = {
    "weights cut short": lambda model: (model / "weights.safetensors").write_bytes(b"\x08"),
    "weights missing": lambda model: (model / "weights.safetensors").unlink(),
    "description cut short": lambda model: (model / "model.json").write_text('{"format_version": 1'),
    "description emptied": lambda model: (model / "model.json").write_text("{}"),
    "another shape": lambda model: edit(model, network={"name": "MLP", "settings": {"hidden": 3}}),
    "endless members": lambda model: edit(model, members=10**9),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_reported(model, damage):
    DAMAGE[damage](model)
    with pytest.raises(UserError, match=r"is damaged .*Copy it again"):
        load(model)


def test_a_newer_format_and_a_folder_without_a_model_are_refused(model, tmp_path):
    edit(model, format_version=FORMAT_VERSION + 1)
    mlplab("predict", model, model / "rows.csv").refused(f"format {FORMAT_VERSION + 1}", "Upgrade")
    mlplab("predict", tmp_path / "absent", model / "rows.csv").refused("holds no saved model")


@pytest.mark.parametrize("name", ["os.mkdir", "os:mkdir", "plugin:os.mkdir", "planted", "planted.Network"])
def test_a_model_names_no_code_to_run(model, monkeypatch, name):
    monkeypatch.chdir(model)
    monkeypatch.syspath_prepend(model)
    (model / "planted.py").write_text("open('ran', 'w').close()")
    edit(model, network={"name": name, "settings": {"path": "ran"}})
    with pytest.raises(UserError, match="not part of mlplab"):
        load(model)
    assert not (model / "ran").exists()


def save_models():
    flowers = pl.DataFrame({"sepal_length": [5.1, 6.5], "sepal_width": [3.5, None], "petal_length": [1.4, 5.5]})
    rows = {"iris": flowers.with_columns(petal_width=pl.Series([0.2, 2.0])), "binary": customers(20, seed=9)}
    with tempfile.TemporaryDirectory() as scratch:
        runs = Runs(Path(scratch))
        for name, recipe in MODELS.items():
            folder = shutil.copytree(runs[recipe] / "model", HERE / f"format_{FORMAT_VERSION}" / name)
            rows[recipe].write_csv(folder / "rows.csv")
            load(folder).predict(folder / "rows.csv").write_csv(folder / "predictions.csv")


if __name__ == "__main__":
    save_models()
