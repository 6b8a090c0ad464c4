"""What a run shows and leaves behind."""

import json
import shutil

import pytest
import yaml
from harness import mlplab, record, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from weights import assert_same_weights

IRIS = ("dataset=iris", "trainer.max_epochs=4")


def test_piped_output_is_the_results_and_the_folder(tmp_path):
    shown = mlplab("train", *IRIS, "report=false", cwd=tmp_path).ok()
    (folder,) = (tmp_path / "outputs").iterdir()
    assert shown.err == ""
    assert "\x1b" not in shown.out
    assert f"{record(folder)['test']['accuracy']:.4f}" in shown.out
    assert f"outputs/{folder.name}" in shown.out
    for name in ("config.yaml", "train.log", "checkpoints/best.ckpt", "checkpoints/last.ckpt", "model/model.json"):
        assert (folder / name).is_file()
    assert "WARNING" not in (folder / "train.log").read_text()


def test_the_model_folder_predicts_alone(tmp_path):
    train(tmp_path / "run", "dataset=iris")
    shutil.move(tmp_path / "run" / "model", tmp_path / "copy")
    assert str(tmp_path) not in json.dumps(json.loads((tmp_path / "copy" / "model.json").read_text()))
    (tmp_path / "rows.csv").write_text(
        "petal_width,petal_length,sepal_width,sepal_length\n0.2,1.4,3.5,5.1\n2.5,6,3.3,6.3\n"
    )
    lines = mlplab("predict", tmp_path / "copy", tmp_path / "rows.csv").ok().out.splitlines()
    assert [line.split(",")[0] for line in lines] == ["prediction", "setosa", "virginica"]


def test_the_stored_config_runs_again(tmp_path):
    train(tmp_path / "first", *IRIS, "seed=3", "model.hidden=[5,4]")
    again = ("--config-path", tmp_path / "first", f"hydra.run.dir={tmp_path / 'second'}")
    mlplab("train", *again).ok()
    assert_same_weights(tmp_path / "first", tmp_path / "second")
    assert yaml.safe_load((tmp_path / "second" / "config.yaml").read_text())["groups"]["dataset"] == "iris"


def test_curves_have_a_point_for_each_epoch_across_a_resume(tmp_path):
    train(tmp_path, *IRIS, "scheduler=step", "scheduler.step_size=2", "optimizer.lr=0.01")
    mlplab("train", f"resume={tmp_path}", "trainer.max_epochs=6").ok()
    events = EventAccumulator(str(tmp_path)).Reload()
    for tag in ("train/loss", "train/accuracy", "val/loss", "val/accuracy", "lr"):
        assert [point.step for point in events.Scalars(tag)] == [1, 2, 3, 4, 5, 6]
    assert [point.value for point in events.Scalars("lr")] == pytest.approx([0.01, 0.01, 0.005, 0.005, 0.0025, 0.0025])
    assert min(point.value for point in events.Scalars("val/loss")) == pytest.approx(record(tmp_path)["val"]["loss"])


@pytest.mark.parametrize(
    "overrides", ["callbacks=none", "dataset.val_size=0", "dataset.test_size=0", "+trainer.logger=false", "logger=none"]
)
def test_a_run_finishes_without_its_optional_parts(tmp_path, overrides):
    result = train(tmp_path, *IRIS, overrides)
    assert (result["status"], result["best_epochs"]) == ("finished", [4])
    assert (bool(result["val"]), bool(result["test"])) == ("val_size" not in overrides, "test_size" not in overrides)
