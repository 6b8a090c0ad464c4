import io

import numpy as np
import polars as pl
import pytest
from harness import mlplab, real_data, train
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_recall_curve, precision_score, recall_score

from mlplab.inference.threshold import Aim, choose

QUICK = ("model=mlp", "folds=1", "trainer.max_epochs=8")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), rows=st.integers(2, 60), digits=st.integers(1, 3), wanted=st.floats(0.05, 1))
def test_no_other_threshold_meets_the_aim_better(seed, rows, digits, wanted):
    random = np.random.default_rng(seed)
    probabilities = random.uniform(0.06, 0.94, rows).round(digits)  # rounding makes ties
    positive = random.random(rows) < probabilities
    positive[:2] = True, False
    precision, recall, cuts = precision_recall_curve(positive, probabilities)

    def decisions(aim):
        return probabilities >= choose(aim, probabilities, positive, "yes").value

    def cost(said):
        return 7 * (positive & ~said).sum() + 2 * (~positive & said).sum()

    best_f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-12)).max()
    assert f1_score(positive, decisions(Aim(f1=True))) == pytest.approx(best_f1)
    assert cost(decisions(Aim(costs=(7, 2)))) == min(cost(probabilities >= cut) for cut in [*cuts, 1])
    said = decisions(Aim(recall=wanted))
    assert recall_score(positive, said) >= wanted
    assert precision_score(positive, said) == pytest.approx(precision[recall >= wanted].max())
    if (reaching := precision[:-1] >= wanted).any():
        said = decisions(Aim(precision=wanted))
        assert precision_score(positive, said) >= wanted
        assert recall_score(positive, said) == pytest.approx(recall[:-1][reaching].max())


def test_separated_rows_leave_the_threshold_where_theory_puts_it():
    probabilities, positive = np.array([0.001, 0.002, 0.998, 0.999]), np.array([False, False, True, True])
    assert choose(Aim(recall=0.5), probabilities, positive, "yes").value == 0.5
    assert choose(Aim(costs=(9, 1)), probabilities, positive, "yes").value == pytest.approx(0.1)


def test_an_aim_out_of_reach_says_so():
    probabilities, positive = np.array([0.2, 0.4, 0.6, 0.8]), np.array([False, True, True, False])
    assert "No threshold reaches 0.9" in choose(Aim(precision=0.9), probabilities, positive, "yes").remark
    lacking = choose(Aim(f1=True), probabilities, np.zeros(4, bool), "yes")
    assert lacking.value == 0.5
    assert "lack a class" in lacking.remark


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("rows"), np.random.default_rng(0)
    for name, rows, flipped in (("train", 800, False), ("test", 400, False), ("flipped", 400, True)):
        x = random.normal(size=(rows, 2))
        labels = np.where((x[:, 0] + random.normal(size=rows) > 1) ^ flipped, "1.10", "fine")
        pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "state": labels}).write_csv(folder / f"{name}.csv")
    return folder


def on(files, test="test"):
    paths = f"dataset.path={files}/train.csv", f"dataset.test_path={files}/{test}.csv"
    return "dataset=table", "dataset.target=state", *paths, *QUICK


def test_test_scores_predict_and_export_share_the_threshold(files, tmp_path):
    import onnxruntime

    record = train(tmp_path, *on(files), "folds=3", "dataset.positive=1.10", "threshold.recall=0.95")
    choice, rows = record["threshold"], pl.read_csv(files / "test.csv", schema_overrides={"state": pl.String})
    assert choice["positive"] == "1.10"
    assert choice["value"] < 0.3
    assert "95% interval" in choice["remark"]

    printed = mlplab("predict", tmp_path, files / "test.csv").ok().out
    predicted = pl.read_csv(io.StringIO(printed), schema_overrides={"prediction": pl.String})
    assert ((predicted["prediction"] == "1.10") == (predicted["probability_1.10"] >= choice["value"])).all()
    for name, metric in (("recall", recall_score), ("precision", precision_score)):
        assert record["test"][name] == pytest.approx(metric(rows["state"], predicted["prediction"], pos_label="1.10"))

    mlplab("export", tmp_path, "-o", tmp_path / "model.onnx").ok()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    labels = session.run(None, {name: rows[name].to_numpy() for name in ("a", "b")})[0]
    assert labels.tolist() == predicted["prediction"].to_list()


def test_the_test_rows_have_no_say(files, tmp_path):
    usual, flipped = (train(tmp_path / test, *on(files, test), "threshold=f1") for test in ("test", "flipped"))
    assert usual["test"] != flipped["test"]
    assert (usual["threshold"], usual["temperature"]) == (flipped["threshold"], flipped["temperature"])


def test_naming_the_positive_class_keeps_the_split():
    from mlplab.data import Xor

    usual, swapped = Xor(size=100, noise=0.1), Xor(size=100, noise=0.1, positive="0")
    assert swapped.rows.schema.classes == ("1", "0")
    assert (swapped.rows.targets == 1 - usual.rows.targets).all()
    assert (swapped.test_rows == usual.test_rows).all()
    assert (swapped.splits(1)[0].val == usual.splits(1)[0].val).all()


def test_a_costly_miss_finds_every_forged_note(tmp_path):
    real_data("banknote")
    result = mlplab("train", "dataset=banknote", "threshold.miss_cost=10", "report=false", cwd=tmp_path).ok()
    assert "least cost, with a miss at 10" in result.out
    assert "false alarms" in result.out
    assert next(line for line in result.out.splitlines() if line.startswith("recall")).endswith("1.0000")


def test_a_recall_to_aim_for_finds_the_rare_class(tmp_path):
    table = "dataset=table", f"dataset.path={real_data('tables', 'mammography.csv')}", "dataset.target=-1"
    record = train(tmp_path, *table, *QUICK, "threshold.recall=0.85")
    by_threshold = {row["threshold"]: row for row in record["threshold"]["table"]}
    assert by_threshold[0.5]["recall"] < 0.7 < 0.85 <= by_threshold[record["threshold"]["value"]]["recall"]
    assert record["test"]["recall"] > 0.75


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("dataset=iris threshold=0.3", "two classes"),
        ("dataset=xor threshold=1.5", "between 0 and 1"),
        ("dataset=xor threshold.recall=0.9 threshold.miss_cost=3", "at once"),
        ("dataset=xor threshold=f1 dataset.val_size=0", "there are none"),
        ("dataset=xor dataset.positive=2", "not a class"),
        ("dataset=iris dataset.positive=setosa", "two classes"),
    ],
)
def test_refusals(overrides, words):
    mlplab("train", *overrides.split()).refused(words)
