import base64
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from harness import mlplab, record, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

COMMON = {"Result", "Findings", "Training", "Mistakes", "Importance", "Data", "Network"}
HOSTILE = '<script>alert("$1^$")</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.sections, self.pictures, self.rows, self.tags, self.text = set(), {}, [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert tag not in ("script", "link", "iframe")
        assert attributes.get("src", attributes.get("href", "#")).startswith(("data:image/", "#"))  # it opens offline
        self.tags.append(tag)
        if tag == "img":
            self.pictures[attributes["alt"]] = base64.b64decode(attributes["src"].partition(",")[2])
        elif tag == "tr":
            self.rows.append([])

    def handle_data(self, text):
        self.text += text
        if text.strip() and self.tags[-1] == "h2":
            self.sections.add(text)
        elif text.strip() and self.tags[-1] == "td":
            self.rows[-1].append(text)

    def row(self, first):
        return next(row[1:] for row in self.rows if row[:1] == [first])


def reported(folder, *overrides):
    result = mlplab("train", *overrides, f"hydra.run.dir={folder}").ok()
    assert result.err == ""
    assert result.out.splitlines()[-2:] == [f"Report: {folder}/report.html", f"Run folder: {folder}"]
    return Page(folder / "report.html")


def events(folder):
    return EventAccumulator(str(folder), size_guidance={"histograms": 0, "images": 0}).Reload()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("table") / "rows.csv"
    x = random.normal(size=(400, 3))
    columns = {
        HOSTILE: x[:, 0],
        "年龄": pl.Series(np.where(random.random(400) < 0.1, np.nan, x[:, 1])).fill_nan(None),
        "constant": np.ones(400),
        "town": random.choice(["_north", "<b>south</b>", "east"], 400),
        "day": np.datetime64("2024-01-01") + random.integers(0, 300, 400),
        "left": np.where(x[:, 0] + x[:, 2] > 0, "是", "否"),
        "late": np.where(x[:, 1] + x[:, 2] > 0, "是", "否"),
        "price": 1e6 + 1e4 * (x[:, 0] + x[:, 2]),
        "weight": x[:, 1] + x[:, 2],
    }
    pl.DataFrame(columns).write_csv(path)
    return "dataset=table", f"dataset.path={path}", "folds=3", "trainer.max_epochs=4", "model.hidden=16"


def test_images(tmp_path):
    page = reported(tmp_path, "dataset=digits", "trainer.max_epochs=3")
    assert page.sections >= {*COMMON, "Classes", "Decision regions"}
    assert page.pictures.keys() >= {"curves", "confusion matrix", "mistakes", "importance", "decision regions"}
    _, accuracy, span = page.row("accuracy")
    low, high = map(float, span.split(" to "))
    assert low < float(accuracy) < high
    assert accuracy == f"{record(tmp_path)['test']['accuracy']:.4f}"
    logged = events(tmp_path)
    assert {tag: logged.Images(tag)[0].encoded_image_string for tag in logged.Tags()["images"]} == {
        f"report/{name}": png for name, png in page.pictures.items()
    }
    assert len(logged.Scalars("val/loss")) == 3


def test_a_binary_table_keeps_its_text_as_text(table, tmp_path):
    page = reported(tmp_path, *table, "dataset.target=left", "threshold=f1")
    assert page.sections >= {*COMMON, "Classes", "Threshold", "Decision regions"}
    assert page.row(HOSTILE)[0] == "number"
    assert "b" not in page.tags
    assert re.fullmatch(r"\d\d \(\d+\.\d%\)", page.row("年龄")[1])
    assert ">年龄</text>" in page.pictures["importance"].decode()  # left to the browser's fonts


@pytest.mark.parametrize(("targets", "section"), [("[left,late]", "Classes"), ("[price,weight]", "Expression")])
def test_several_targets_in_full(table, targets, section, tmp_path):
    train(tmp_path, *table, f"dataset.target={targets}")
    assert not (tmp_path / "report.html").exists()
    assert "The best of the others" in mlplab("report", tmp_path, "--full").ok().out
    assert Page(tmp_path / "report.html").sections >= {*COMMON, section, "Noise", "Other models"}


def test_the_full_studies_tell_the_models_apart(tmp_path):
    scores = train(tmp_path, "experiment=xor", "dataset.size=400")["test"]
    mlplab("report", tmp_path, "--full").ok()
    page = Page(tmp_path / "report.html")
    assert page.row("this model")[0] == f"{scores['accuracy']:.4f}"
    assert float(page.row("2")[0]) < 0.7 < 0.9 < float(page.row("0.35")[0])  # noise levels
    assert float(page.row("a linear model")[0]) < 0.8
    for name in ("a decision tree", "a random forest", "an SVM", "gradient boosting"):
        assert float(page.row(name)[0]) > 0.9


def test_a_linear_model_without_validation_rows(tmp_path):
    page = reported(tmp_path, "dataset=linear", "dataset.val_size=0", "trainer.max_epochs=30")
    weights = re.search(r"y = (\S+) \* x1 \+ (\S+) \* x2 - (\S+) \* x3", page.text).groups()
    assert list(map(float, weights)) == pytest.approx([1, 2, 1], abs=0.05)


def test_many_classes_and_columns_stay_legible(tmp_path):
    random = np.random.default_rng(0)
    columns = {f"column {number}": random.normal(size=600).round(2) for number in range(500)}
    pl.DataFrame({**columns, "kind": [f"kind {row % 100}" for row in range(600)]}).write_csv(tmp_path / "wide.csv")
    wide = f"dataset.path={tmp_path}/wide.csv", "dataset.target=kind", "model=mlp", "model.hidden=8", "folds=1"
    page = reported(tmp_path / "run", "dataset=table", *wide, "trainer.max_epochs=1")
    assert "15 most confused of 100 classes" in page.text
    assert "first 20 of 500 columns" in page.text
    assert (tmp_path / "run/report.html").stat().st_size < 2_000_000


def test_a_failing_report_costs_neither_the_model_nor_the_exit_code(tmp_path):
    (tmp_path / "report.html").mkdir()
    result = mlplab("train", "dataset=iris", "trainer.max_epochs=2", f"hydra.run.dir={tmp_path}").ok()
    assert "The model is saved, but its report failed" in result.err
    assert "Run folder" in result.out
    assert record(tmp_path)["status"] == "finished"
    assert (tmp_path / "model/weights.safetensors").exists()


def test_a_diverged_run_gets_its_curves_and_its_cure(tmp_path):
    mlplab("train", "dataset=linear", "optimizer=sgd", "optimizer.lr=10", f"hydra.run.dir={tmp_path}").refused(
        "diverged"
    )
    for _ in range(2):
        assert "optimizer.lr=1 " in mlplab("report", tmp_path).ok().out
    assert "Exploding gradients" in Page(tmp_path / "report.html").text
    assert len(events(tmp_path).Images("report/curves")) == 1  # the second report replaced the first's


def test_other_data_or_no_run_is_refused(table, tmp_path):
    mlplab("report", tmp_path).refused("run folder")
    copy = tmp_path / "rows.csv"
    shutil.copy(table[1].partition("=")[2], copy)
    train(tmp_path / "run", *table, f"dataset.path={copy}", "dataset.target=left", "folds=1")
    copy.write_bytes(b"\n".join(copy.read_bytes().splitlines()[:-1]))
    mlplab("report", tmp_path / "run").refused("data has changed")


def test_a_sweep_skips_reports_and_compare_draws_it(tmp_path):
    grid = "optimizer.lr=0.01,0.1", "model.hidden=4,8", "trainer.max_epochs=3"
    mlplab("train", "-m", "dataset=iris", *grid, "hydra/launcher=basic", f"hydra.sweep.dir={tmp_path}").ok()
    assert not list(tmp_path.rglob("report.html"))
    mlplab("compare", tmp_path, "-o", tmp_path / "compare.html").ok()
    page = Page(tmp_path / "compare.html")
    assert page.pictures.keys() == {"curves", "effects"}
    assert [row[0] for row in page.rows if row] == ["1", "2", "3", "4"]
    assert "test accuracy" not in page.text
