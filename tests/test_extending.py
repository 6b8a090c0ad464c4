"""The example of docs/extending.md."""

import re
import shlex
import tomllib

import onnxruntime
import pytest
from harness import ROOT, mlplab, record, train

EXAMPLE = ROOT / "examples" / "outside"
PAGE = (ROOT / "docs" / "extending.md").read_text()
ARGUMENTS = shlex.split(re.search(r"^mlplab train (.*)", PAGE, re.MULTILINE)[1])


@pytest.fixture
def installed(tmp_path):
    """The example as pip would leave it: importable, with its entry points."""
    metadata = tmp_path / "site" / "mlplab_rings-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: mlplab-rings\nVersion: 1\n")
    parts = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]["mlplab.parts"]
    (metadata / "entry_points.txt").write_text("\n".join(["[mlplab.parts]", *map(" = ".join, parts.items())]))
    (metadata.parent / "rings.py").symlink_to(EXAMPLE / "rings.py")
    return {"cwd": ROOT, "env": {"PYTHONPATH": metadata.parent}}


def test_the_page_shows_the_examples_own_code():
    files = "".join(path.read_text() for kind in ("py", "yaml", "toml") for path in EXAMPLE.rglob(f"*.{kind}"))
    blocks = re.findall(r"```(?:python|yaml|toml)\n(.*?)```", PAGE, re.DOTALL)
    assert len(blocks) == 7
    assert [block for block in blocks if block not in files] == []


def test_it_cross_validates_reports_predicts_and_exports(tmp_path, installed):
    run, rows = tmp_path / "run", tmp_path / "rows.csv"
    result = train(run, *ARGUMENTS, "folds=3", "report=true", **installed)
    assert result["test"]["matthews"] > 0.9
    assert result["execution"]["route"] == "fast"
    assert (run / "report.html").exists()

    rows.write_text("x,y,ring\n0,1,outer\n0.4,0,inner\n")
    assert re.findall(r"^\w+", mlplab("predict", run, rows, **installed).ok().out, re.MULTILINE)[1:] == [
        "outer",
        "inner",
    ]
    assert "matthews" in mlplab("evaluate", run, rows, **installed).ok().out
    mlplab("export", run, "-o", tmp_path / "model.onnx", **installed).ok()
    assert [column.name for column in onnxruntime.InferenceSession(tmp_path / "model.onnx").get_inputs()] == ["x", "y"]
    mlplab("predict", run, rows).refused("Residual", "mlplab.parts")


def test_it_sweeps_without_being_installed(tmp_path):
    sweep = ("-m", *ARGUMENTS, "seed=0,1", "model.width=16,32", f"hydra.sweep.dir={tmp_path}")
    mlplab("train", *sweep, cwd=ROOT, env={"PYTHONPATH": EXAMPLE}).ok()
    assert min(record(tmp_path / str(job))["test"]["matthews"] for job in range(4)) > 0.8
