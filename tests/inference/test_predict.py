import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from harness import mlplab, record
from polars.testing import assert_frame_equal
from shipping import MARKUP, customers
from sklearn import metrics

from mlplab import load
from mlplab.inference import predictor, writing
from mlplab.tables import delimited


def predicted(*arguments):
    return pl.read_csv(mlplab("predict", *arguments).ok().out.encode(), schema_overrides={"id": pl.String})


def test_a_copy_of_the_model_folder_reproduces_the_test_scores_at_its_threshold(runs, tmp_path):
    shutil.copytree(runs["binary"] / "model", tmp_path / "alone")
    table = predicted(tmp_path / "alone", runs.test_file, "--keep", "ID,churn")
    assert table.columns == ["id", "churn", "prediction", "probability_left", "probability_stayed"]
    assert table["id"].to_list() == customers(80, 1)["id"].to_list()
    assert table["probability_stayed"].is_between(0.3, 0.5).any()
    assert ((table["prediction"] == "stayed") == (table["probability_stayed"] >= 0.3)).all()
    expected = {
        "accuracy": metrics.accuracy_score(table["churn"], table["prediction"]),
        "f1": metrics.f1_score(table["churn"], table["prediction"], pos_label="stayed"),
        "auroc": metrics.roc_auc_score(table["churn"], table["probability_stayed"]),
        "log_loss": metrics.log_loss(table["churn"], table["probability_stayed"]),
    }
    evaluated = json.loads(mlplab("evaluate", tmp_path / "alone", runs.test_file, "--json").ok().out)["scores"]
    for scores in (evaluated, record(runs["binary"])["test"]):
        assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_several_targets_get_a_column_each_in_their_own_units(runs):
    numbers, flags = (predicted(runs[name], runs.test_file) for name in ("outputs", "multilabel"))
    assert numbers.columns == ["prediction_spend", "prediction_calls"]
    assert numbers.mean().row(0) == (pytest.approx(1e6, abs=200), pytest.approx(0.45, abs=0.1))
    assert flags.columns == ["prediction_churn", "prediction_member", "probability_churn", "probability_member"]
    assert flags["prediction_member"].to_list() == ["yes" if p >= 0.5 else "no" for p in flags["probability_member"]]
    truth = customers(80, 1).select("spend", "calls")
    rmse = metrics.root_mean_squared_error(truth, numbers)
    assert load(runs["outputs"]).evaluate(runs.test_file).scores["rmse"] == pytest.approx(rmse)


def test_a_file_saved_another_way_gives_the_same_predictions(runs, tmp_path):
    rows = customers(80, 1).drop("churn")
    rows = rows.select(rows.columns[::-1]).with_columns(pl.col("joined").dt.strftime("%d.%m.%Y"))
    text = "Customers\r\n\r\n" + rows.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    (tmp_path / "rows.csv").write_text(text, encoding="utf-16", newline="")
    rows.write_excel(tmp_path / "rows.xlsx")
    model = load(runs["binary"])
    for name in ("rows.csv", "rows.xlsx"):
        assert_frame_equal(model.predict(tmp_path / name), model.predict(runs.test_file))


def test_reading_flags_reach_the_reader(runs, tmp_path):
    (tmp_path / "rows.txt").write_text("5,100|3,500|1,400|0,200\n")
    table = predicted(runs["iris"], tmp_path / "rows.txt", "--separator=pipe", "--decimal=comma", "--header=false")
    assert table.row(0) == pytest.approx(load(runs["iris"]).predict([5.1, 3.5, 1.4, 0.2]).row(0))


def test_unseen_categories_are_counted_and_blank_targets_left_out(runs, tmp_path):
    rows = customers(5, 2).with_columns(
        plan=pl.lit("gold"), town=pl.lit(None), churn=pl.Series(["left", None, "stayed", None, "left"])
    )
    rows.write_csv(tmp_path / "rows.csv")
    result = mlplab("evaluate", runs["binary"], tmp_path / "rows.csv").ok()
    assert "3 rows scored; 2 left out" in result.out
    assert "plan (5)" in result.err


@pytest.mark.parametrize("name", ["binary", "series"])
def test_pieces_of_any_size_give_the_same_rows(runs, monkeypatch, name):
    model, path = load(runs[name]), runs.series_file if name == "series" else runs.folder / "train.csv"
    whole = model.predict(path)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 5000)
    monkeypatch.setattr(predictor, "VALUES_PER_BATCH", 150)
    assert max(len(batch.raw) for batch in model.batches(path)) < 40
    assert_frame_equal(model.predict(path), whole, abs_tol=1e-5)


def test_a_series_is_forecast_from_the_rows_above_and_ahead(runs):
    model, levels = load(runs["series"]), pl.read_csv(runs.series_file)["level"].to_list()
    forecasts = predicted(runs["series"], runs.series_file)["prediction"]
    assert len(forecasts) == len(levels) and forecasts[0] is None
    assert forecasts[10] == pytest.approx(model.predict([levels[9:5:-1]]).item())
    first, second = predicted(runs["series"], runs.series_file, "--ahead", 2)["prediction"]
    assert first == pytest.approx(model.predict([*levels, None])["prediction"][-1])
    assert second == pytest.approx(model.predict([*levels, first, None])["prediction"][-1])
    assert model.evaluate(levels).left_out == 4


def test_text_stays_text_in_a_spreadsheet_and_parquet_keeps_it_as_it_is(runs, tmp_path):
    for ending in ("tsv", "parquet"):
        mlplab("predict", runs["markup"], runs.test_file, "--keep-all", "-o", tmp_path / f"out.{ending}").ok()
    text, exact = pl.read_csv(tmp_path / "out.tsv", separator="\t"), pl.read_parquet(tmp_path / "out.parquet")
    assert set(text["tier"]) == {"'=SUM(A1)", "-1", MARKUP} >= set(text["prediction"])
    assert set(exact["tier"]) == {"=SUM(A1)", "-1", MARKUP} >= set(exact["prediction"])
    assert sorted(file.name for file in tmp_path.iterdir()) == ["out.parquet", "out.tsv"]


def test_only_formulas_get_an_apostrophe():
    formulas = ["=1+1", "+A1", "-1+1", "@x", " =x", "\t1", "-2e3*A1", "-\n1+1", "＝1"]
    harmless = ["-1", "+3.5", "-1,5", "-1e-9", "-$5", "-", "a=b", "<=50K", "007"]
    writing.write_text([pl.DataFrame({"=name": formulas + harmless})], stream := io.BytesIO())
    cells = [cell for (cell,) in csv.reader(io.StringIO(stream.getvalue().decode()))]
    assert cells == [f"'{cell}" for cell in ["=name", *formulas]] + harmless


def test_thousands_of_columns_are_written_as_they_are():
    table = pl.DataFrame({f"x{at}": [at, -at] for at in range(2000)})
    writing.write_text([table], stream := io.BytesIO())
    assert_frame_equal(pl.read_csv(stream.getvalue()), table)


def test_a_file_with_only_a_header_gives_only_a_header(runs, tmp_path):
    customers(1, 0).rename({"tier": "prediction"}).clear().write_csv(tmp_path / "rows.csv")
    result = mlplab("predict", runs["binary"], tmp_path / "rows.csv", "--keep", "prediction").ok()
    assert result.out == "prediction_2,prediction,probability_left,probability_stayed\n"


def test_the_input_and_an_earlier_output_are_never_lost(runs, tmp_path):
    rows, link, output = tmp_path / "rows.csv", tmp_path / "link.csv", tmp_path / "out.csv"
    rows.write_text(text := "1,2,3,4\n" * 200 + "1,2,1e300,4\n")
    link.symlink_to(rows)
    output.write_text("earlier")
    mlplab("predict", runs["iris"], rows, "-o", link).refused("is the input")
    mlplab("predict", runs["iris"], rows, "-o", output).refused("petal_length", "row 201", "too large")
    assert (rows.read_text(), output.read_text(), len(list(tmp_path.iterdir()))) == (text, "earlier", 3)


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("iris", [], ["Missing columns", "sepal_length"]),
        ("binary", ["--keep", "ids"], ["--keep", "Did you mean id?"]),
        ("binary", ["-o", "out.xlsx"], [".csv"]),
        ("binary", ["-o", "absent/out.csv"], ["no folder absent"]),
        ("binary", ["--ahead", "1"], ["dataset=series"]),
    ],
)
def test_faults_are_named(runs, name, arguments, words):
    assert not mlplab("predict", runs[name], runs.test_file, *arguments).refused(*words).out


def test_labels_spelled_another_way_are_not_scored(runs, tmp_path):
    customers(5, 2).with_columns(pl.col("churn") + ".").write_csv(tmp_path / "rows.csv")
    mlplab("evaluate", runs["binary"], tmp_path / "rows.csv").refused("training labels")


def test_the_package_imports_nothing_heavy_and_predict_no_training_library(runs):
    script = """
import atexit, sys, mlplab
assert not {"torch", "numpy", "polars"} & set(sys.modules)
heavy = {"lightning", "hydra", "omegaconf", "sklearn", "torchmetrics", "pandas", "torch._dynamo"}
atexit.register(lambda: print(sorted(heavy & set(sys.modules))))
from mlplab.cli import main
main()
"""
    command = [sys.executable, "-c", script, "predict", runs["binary"], runs.test_file]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert (len(lines), lines[-1]) == (82, "[]")


def test_rows_in_python_give_what_their_file_gives(runs):
    import pandas as pd

    model, rows = load(runs["binary"]), customers(80, 1)
    expected = model.predict(runs.test_file)["probability_left"].to_numpy()
    frame = pd.read_csv(runs.test_file).set_index("id")  # which turns the category NA into blanks
    forms = [rows, rows.lazy(), rows.to_dicts(), rows.to_dict(), rows.select(model.columns).rows()]
    forms += [frame, frame.convert_dtypes(), frame.astype("category")]
    forms += [frame.assign(joined=pd.to_datetime(frame["joined"], utc=True), member=frame["member"] == "yes")]
    for form in forms:
        np.testing.assert_allclose(model.predict(form)["probability_left"], expected, atol=1e-6)
    assert model.predict(frame).index.equals(frame.index)
    for one in (rows.row(3, named=True), frame.iloc[3]):
        assert model.predict(one)["probability_left"].item() == pytest.approx(expected[3], abs=1e-6)


def test_arrays_are_taken_in_the_order_of_the_columns(runs):
    from sklearn.datasets import load_digits

    from mlplab import UserError

    model, digits = load(runs["digits"]), load_digits()
    assert (model.predict(digits.images)["prediction"].to_numpy() == digits.target).mean() > 0.95
    assert_frame_equal(model.predict(digits.data[:9]), model.predict(digits.images[:9]))
    with pytest.raises(UserError, match="64 columns"):
        model.predict(digits.data[:, 1:])


def test_cells_outside_the_training_range_are_counted_and_an_empty_row_is_named(runs, tmp_path, caplog):
    rows = ["5.1,3.5,1.4,0.2", "500,3.5,inf,0.2", ",,,", "-500,3.5,1e999,0.2", "5.1,3.5,-Infinity,0.2"]
    (tmp_path / "rows.csv").write_text("\n".join(rows))
    result = mlplab("predict", runs["iris"], tmp_path / "rows.csv").ok()
    assert len(result.out.splitlines()) == 5
    assert "sepal_length (2), petal_length (3)." in result.err and "line 3" in result.err
    model = load(runs["iris"])
    assert len(model.predict([[5.1, 3.5, 1.4, 0.2], [None] * 4])) == 2 and not caplog.messages
    model.predict([5.1, np.inf, 1.4, 0.2])
    assert caplog.messages[0].endswith("sepal_width (1).")
    load(runs["series"]).predict([1000, np.inf, 1002])
    assert caplog.messages[1].endswith("level (1).")


def test_a_folder_of_parquet_files_is_predicted(runs, tmp_path):
    customers(80, 1).write_parquet(tmp_path / "rows.parquet", partition_by="member")
    table = predicted(runs["binary"], tmp_path / "rows.parquet", "--keep", "id").sort("id")
    assert_frame_equal(table.drop("id"), load(runs["binary"]).predict(runs.test_file), abs_tol=1e-6)
