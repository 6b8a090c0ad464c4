"""The example of docs/extending.md."""

import re
import shlex
import shutil
import tomllib

import onnxruntime
import pytest
from harness import ROOT, mlplab, record, train
from outside_parts import HERE

EXAMPLE = ROOT / "examples" / "outside"
PAGE = (ROOT / "docs" / "extending.md").read_text()
ARGUMENTS = shlex.split(re.search(r"^mlplab train (.*) hydra.run.dir", PAGE, re.MULTILINE)[1])


@pytest.fixture
def installed(tmp_path):
    """The example as pip would leave it: importable, with its entry points."""
    metadata = tmp_path / "site" / "mlplab_rings-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: mlplab-rings\nVersion: 1\n")
    parts = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]["mlplab.parts"]
    (metadata / "entry_points.txt").write_text("\n".join(["[mlplab.parts]", *map(" = ".join, parts.items())]))
    (metadata.parent / "rings.py").symlink_to(EXAMPLE / "rings.py")
    return {"env": {"PYTHONPATH": metadata.parent}}


def test_the_page_shows_the_examples_own_code():
    files = "".join(path.read_text() for kind in ("py", "yaml", "toml") for path in EXAMPLE.rglob(f"*.{kind}"))
    blocks = re.findall(r"```(?:python|yaml|toml)\n(.*?)```", PAGE, re.DOTALL)
    assert len(blocks) == 10
    assert [block for block in blocks if block not in files] == []


def predictions(run, *options, **where):
    rows = run.parent / "rows.csv"
    rows.write_text("x,y,ring\n0,1,outer\n0.4,0,inner\n")
    return mlplab("predict", run, rows, *options, **where)


def labels(result):
    return re.findall(r"^\w+", result.ok().out, re.MULTILINE)[1:]


def test_loose_files_cross_validate_report_predict_and_export(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    run, code = tmp_path / "run", ("--code", "rings.py")
    mlplab("train", "dataset=rings", cwd=tmp_path).refused("--config-dir conf")
    result = train(run, *ARGUMENTS, "folds=3", "report=true", cwd=tmp_path)
    assert result["test"]["matthews"] > 0.9
    assert result["execution"]["route"] == "fast"
    assert (run / "report.html").exists()

    predictions(run, cwd=tmp_path).refused("Residual", "--code")
    predictions(run, "--code", "./conf", cwd=tmp_path).refused("neither")
    predictions(run, "--code", shutil.copy(EXAMPLE / "rings.py", tmp_path / "json.py")).refused("Rename")
    assert labels(predictions(run, "--code", tmp_path / "rings.py")) == ["outer", "inner"]
    assert "matthews" in mlplab("evaluate", run, "rows.csv", *code, cwd=tmp_path).ok().out
    mlplab("export", run, "-o", "model.onnx", *code, cwd=tmp_path).ok()
    assert [column.name for column in onnxruntime.InferenceSession(tmp_path / "model.onnx").get_inputs()] == ["x", "y"]


def test_an_installed_package_sweeps_and_predicts_from_any_folder(tmp_path, installed):
    sweep = ("-m", *ARGUMENTS, "seed=0,1", "model.width=16,32", f"hydra.sweep.dir={tmp_path}")
    mlplab("train", *(EXAMPLE / part if part == "conf" else part for part in sweep), **installed).ok()
    assert min(record(tmp_path / str(job))["test"]["matthews"] for job in range(4)) > 0.8
    assert labels(predictions(tmp_path / "0", **installed)) == ["outer", "inner"]


def test_a_metric_that_needs_every_class_is_not_refused(tmp_path):
    settings = ("dataset.split_seed=1", "trainer.max_epochs=2", "+metrics.scores.top3=outside_parts.top_three")
    scores = train(tmp_path, *settings, env=HERE)["test"]
    assert scores["top3"] > scores["accuracy"]
