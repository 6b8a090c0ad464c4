"""Seeded draws from all of conf/, each taken through train, predict, report and export.

MLPLAB_DRAWS=300 makes more of them than the few that the suite has time for.
"""

import os
import random
from dataclasses import dataclass

import numpy as np
import onnxruntime
import polars as pl
import pytest
import yaml
from harness import mlplab, real_data, record
from outside_parts import HERE
from sklearn import metrics

from mlplab.config.checks import load_config
from mlplab.config.composing import CONF, CommandLine
from mlplab.nn.mlp import ACTIVATIONS, INITIALISERS, NORMS
from mlplab.runs.folder import RunFolder
from mlplab.training.datamodules import build_datamodule

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")

DRAWS = int(os.environ.get("MLPLAB_DRAWS", 6))
UNFILTERED = 0.15  # the share of the draws that pair options blindly, and so may be refused
TABLE_TARGETS = {
    "binary": ["churn"],
    "multiclass": ["tier"],
    "multilabel": ["churn", "member"],
    "regression": ["spend"],
}
COUNTS = ("poisson", "tweedie")
OWN_DATASET = {"table": "table", "table_ensemble": "table", "forecaster": "series"}  # of the models that need one


def options(group):
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def settings(group, option):
    own = yaml.safe_load((CONF / group / f"{option}.yaml").read_text())
    bases = [settings(group, base) for base in own.get("defaults", [])]
    return {key: value for part in (*bases, own) for key, value in part.items()}


def made_up_rows(seed):
    """A table, whose column `level` is also a series."""
    numbers, count = np.random.default_rng(seed), 150 + seed % 37
    age, plan = numbers.normal(45, 12, count), numbers.choice(["basic", "plus", "NA"], count)
    risk = (age - 45) / 12 + (plan == "basic") + numbers.normal(0, 0.5, count)
    return pl.DataFrame(
        {
            "age": pl.Series(np.where(numbers.random(count) < 0.1, np.nan, age), nan_to_null=True),
            "plan": plan,
            "town": [f"town {number}" for number in numbers.integers(0, 25, count)],
            "member": numbers.choice(["no", "yes"], count),
            "level": 1000 + 10 * np.sin(np.arange(count) / 3) + numbers.normal(0, 1, count),
            "churn": np.where(risk > 0.5, "left", "stayed"),
            "tier": np.array(["low", "mid", "top"])[np.digitize(risk, [-0.3, 0.8])],
            "spend": 1e6 + 100 * risk,
        }
    )


@dataclass
class Draw:
    dataset: str
    overrides: list[str]
    must_work: bool


def draw(seed):
    dice = random.Random(seed)
    must_work = dice.random() > UNFILTERED
    dataset = dice.choice([*options("dataset"), "table", "table", "table", "series"])
    recipe = CommandLine((f"dataset={dataset}",)).compose().to_dict()
    task, is_image = recipe["task"], recipe["dataset"]["_target_"].endswith(("MNIST", "Digits"))
    chosen = {"dataset": dataset, "seed": seed, "trainer.max_epochs": dice.randint(1, 4)}

    def maybe(key, choices, fits=lambda choice: True, chance=0.6):
        if dice.random() < chance:
            chosen[key] = dice.choice([choice for choice in choices if fits(choice) or not must_work])

    if dataset == "table":
        task = dice.choice(list(TABLE_TARGETS))
        targets = [*TABLE_TARGETS[task], *["level"] * (task == "regression" and dice.random() < 0.4)]
        chosen |= {"dataset.path": "rows.csv", "dataset.target": f"[{','.join(targets)}]"}
    elif dataset == "series":
        chosen |= {"dataset.path": "rows.csv", "dataset.target": "level", "dataset.window": dice.randint(2, 8)}
    else:
        maybe("dataset.scaling", ["standard", "minmax", "none"], lambda way: way != "none" or not is_image, 0.3)
    if "MNIST" in recipe["dataset"]["_target_"]:
        chosen |= {"dataset._target_": "outside_parts.Stripes", "dataset.val_size": 30}

    fitting_tasks = [task, *["multiclass"] * (task == "binary")]
    maybe("task", options("task"), fitting_tasks.__contains__, 0.4)
    task = chosen.get("task", task)
    # The made-up targets can be negative, which the losses for counts refuse.
    fitting_losses = [
        name for name in options("loss") if task in settings("loss", name)["tasks"] and name not in COUNTS
    ]
    maybe("loss", options("loss"), fitting_losses.__contains__, 1 if "task" in chosen else 0.6)
    maybe("model", options("model"), lambda name: OWN_DATASET.get(name, dataset) == dataset, 0.5)
    maybe("model.hidden", ["[]", 8, "[16,8]", "[5,5,5]"], chance=1)
    maybe("model.norm", ["none", *NORMS])
    maybe("model.activation", ACTIVATIONS)
    maybe("model.init", ["default", *INITIALISERS], chance=0.3)
    maybe("model.dropout", [0, 0.2], chance=0.3)
    maybe("optimizer", options("optimizer"))
    maybe("scheduler", options("scheduler"))
    maybe("callbacks", options("callbacks"), lambda name: name != "best_accuracy" or task != "regression", 0.3)
    maybe("augment", options("augment"), lambda name: is_image or not settings("augment", name).get("rotation"), 0.3)
    maybe("trainer.precision", ["32-true", "bf16-mixed", "16-mixed"], chance=0.5)
    maybe("folds", [1, 1, 2, 3], chance=0.9)
    maybe("dataset.batch_size", [7, 32, 1000], chance=0.5)
    maybe("calibrate", ["true", "false"], chance=0.3)
    maybe("speed.fast", ["false"], chance=0.15)
    return Draw(dataset, [f"{key}={value}" for key, value in chosen.items()], must_work)


def raw_rows(data):
    """A built-in dataset as the table that a user would give to predict."""
    schema = data.rows.schema
    rows = pl.from_numpy(data.rows.inputs.numpy(), [column.name for column in schema.inputs], orient="row")
    (target,), values = schema.targets, data.rows.targets[:, 0].numpy()
    return rows.with_columns(
        pl.Series(target.name, np.array(target.categories)[values.astype(int)] if schema.classes else values)
    )


def check_scores(reported, schema, truth, predicted):
    decisions = predicted.select("^prediction.*$").to_numpy()
    if not schema.classes:
        values = decisions.astype(float)
        assert reported["rmse"] == pytest.approx(metrics.root_mean_squared_error(truth, values), rel=1e-4)
        assert reported["r2"] == pytest.approx(metrics.r2_score(truth, values), rel=1e-4, abs=1e-5)
        return
    values = predicted.select("^probability.*$").to_numpy().astype(float)
    if len(schema.targets) > 1:
        positive = truth == [target.categories[1] for target in schema.targets]
        log_loss = metrics.log_loss(positive.ravel(), values.ravel())
    else:
        positive = truth == np.array(schema.classes)
        log_loss = metrics.log_loss(positive.argmax(1), values, labels=range(len(schema.classes)))
    assert reported["log_loss"] == pytest.approx(log_loss, rel=1e-4)
    assert reported["accuracy"] == pytest.approx(metrics.accuracy_score(truth.ravel(), decisions.ravel()))
    # Rows that dead units make alike differ only by rounding, which may order them either way.
    least, most = (metrics.roc_auc_score(positive, values + nudge * positive) for nudge in (-1e-6, 1e-6))
    assert least - 1e-6 <= reported["auroc"] <= most + 1e-6


def onnx_inputs(schema, rows):
    names = [column.name for column in schema.inputs]
    if schema.image:
        return {"image": rows[names].to_numpy().reshape(len(rows), schema.image.height, -1).astype("float32")}
    if schema.series:
        return {name: rows["level"].shift(steps).to_numpy() for steps, name in enumerate(names, 1)}
    return {name: rows[name].to_numpy() for name in names}


@pytest.mark.parametrize("seed", range(DRAWS))
def test_a_config_works_throughout_or_is_refused_at_once(tmp_path, seed):
    drawn, run, where = draw(seed), tmp_path / "run", {"cwd": tmp_path, "env": HERE}
    print(*drawn.overrides)
    if drawn.dataset == "banknote":
        real_data("banknote")
    rows = made_up_rows(seed)
    rows.write_csv(tmp_path / "rows.csv")
    trained = mlplab("train", *drawn.overrides, "report=false", f"hydra.run.dir={run}", **where)
    if trained.code and not drawn.must_work:
        trained.refused("Error: ")
        assert not run.exists()
        return
    assert trained.ok().err == ""

    data = build_datamodule(load_config(RunFolder(run)).dataset)
    schema = data.rows.schema
    held_out = pl.read_csv(run / "predictions.csv", infer_schema=False).filter(split="test")
    tested = held_out["row"].cast(int).to_numpy()
    if drawn.dataset not in ("table", "series"):
        rows = raw_rows(data)
    rows.write_csv(tmp_path / "given.csv")
    mlplab("predict", run, "given.csv", "-o", "predicted.csv", **where).ok()
    predicted = pl.read_csv(tmp_path / "predicted.csv", infer_schema=False)[tested]
    truth = rows[tested].select(target.name for target in schema.targets).to_numpy()
    # A forecaster has gone on to learn from its test rows.
    check_scores(record(run)["test"], schema, truth, held_out.select("prediction") if schema.series else predicted)

    assert mlplab("report", run, **where).ok().err == ""
    assert (run / "report.html").stat().st_size

    mlplab("export", run, "-o", "model.onnx", **where).ok()
    answers = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, onnx_inputs(schema, rows))
    values = predicted.select("^probability.*$" if schema.classes else "^prediction.*$").to_numpy().astype(float)
    scale = 1 if schema.classes else data.rows.targets[:, : len(schema.targets)].std(0).numpy()
    assert np.abs((answers[bool(schema.classes)][tested].reshape(values.shape) - values) / scale).max() < 1e-4
    if schema.classes:
        assert answers[0][tested].ravel().tolist() == predicted.select("^prediction.*$").to_numpy().ravel().tolist()
