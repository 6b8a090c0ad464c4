import json
import sys

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
import torch
from harness import ROOT, mlplab, train
from shipping import PLAIN, TABLE, customers
from sklearn.datasets import load_digits

from mlplab import UserError, load
from mlplab.cli import main


def exported(model, folder):
    model.export(folder / "model.onnx")
    assert [file.name for file in folder.iterdir()] == ["model.onnx"]
    return onnxruntime.InferenceSession(folder / "model.onnx")


def feed(session, rows):
    """As the manual says: NaN or an empty string for a blank, and dates as days since 1970."""
    return {
        wanted.name: rows[wanted.name].fill_null("").to_numpy()
        if wanted.type == "tensor(string)"
        else rows[wanted.name].cast(pl.Float64).to_numpy()
        for wanted in session.get_inputs()
    }


def awkward_customers():
    rows = customers(300, seed=5)
    spoilt = {"plan": ["gold", "PLUS", " basic", "?"], "town": ["Atlantis"], "member": ["True", "0", "perhaps"]}
    spoilt |= {"age": [np.inf, 1e12], "joined": []}
    for step, (name, cells) in enumerate(spoilt.items(), 2):
        column = rows[name].to_list()
        column[: step * (len(cells) + 1) : step] = [*cells, None]
        rows = rows.with_columns(pl.Series(name, column, rows[name].dtype))
    return rows


def test_an_ensemble_keeps_its_preprocessing_calibration_and_threshold(runs, tmp_path):
    model, rows = load(runs["binary"]), awkward_customers()
    for member in model.model.members:
        member.head.temperature.fill_(1.7)
    session, expected = exported(model, tmp_path), model.predict(rows)
    assert [wanted.name for wanted in session.get_inputs()] == model.columns
    assert expected["probability_stayed"].is_between(0.3, 0.5).any()
    for count in (300, 1, 2):
        labels, probabilities = session.run(["prediction", "probabilities"], feed(session, rows[:count]))
        assert labels.tolist() == expected["prediction"][:count].to_list()
        np.testing.assert_allclose(probabilities, expected[:count, 1:].to_numpy(), atol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["left", "stayed"]
    content = (tmp_path / "model.onnx").read_bytes()
    onnx.checker.check_model(content, full_check=True)
    assert str(ROOT).encode() not in content and b"site-packages" not in content


def test_the_training_files_own_spellings_are_known(tmp_path):
    cells = {"sale": ["WD ", "New", "'a  b'", "01", "1.00", "NaN"] * 10, "paid": ["Yes  ", "No"] * 30}
    rows = pl.DataFrame(cells).with_columns(y=pl.int_range(pl.len()) % 6 * 1.5)
    rows.write_csv(tmp_path / "train.csv")
    train(tmp_path / "run", *TABLE, "dataset.target=y", *PLAIN, cwd=tmp_path)
    (tmp_path / "out").mkdir()
    session = exported(model := load(tmp_path / "run"), tmp_path / "out")
    np.testing.assert_allclose(session.run(None, feed(session, rows))[0], model.predict(rows)["prediction"], atol=1e-4)


def test_several_labels(runs, tmp_path):
    model, rows = load(runs["multilabel"]), awkward_customers()
    session, expected = exported(model, tmp_path), model.predict(rows)
    labels, probabilities = session.run(None, feed(session, rows))
    assert labels.tolist() == expected[:, :2].to_numpy().tolist()
    np.testing.assert_allclose(probabilities, expected[:, 2:].to_numpy(), atol=1e-4)


def test_several_numbers_in_their_own_units(runs, tmp_path):
    model, rows = load(runs["outputs"]), awkward_customers()
    session = exported(model, tmp_path)
    np.testing.assert_allclose(session.run(None, feed(session, rows))[0], model.predict(rows), atol=1e-4, rtol=0)


def test_a_series_takes_its_lags(runs, tmp_path):
    model, levels = load(runs["series"]), pl.read_csv(runs.series_file)["level"]
    lags = pl.DataFrame({f"level_lag_{steps}": levels.shift(steps) for steps in range(1, 5)})
    session = exported(model, tmp_path)
    expected = model.predict(runs.series_file)["prediction"].to_numpy()
    np.testing.assert_allclose(session.run(None, feed(session, lags))[0], expected, atol=1e-4, rtol=0)


def test_the_command_exports_an_image_model(runs, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr("gc.set_threshold", lambda threshold: None)
    with pytest.raises(SystemExit, match=r"^0$"):  # in this process, which has imported the exporter already
        main(["export", str(runs["digits"]), "-o", str(tmp_path / "digits.onnx")])
    out, err = capfd.readouterr()
    assert (len(out.splitlines()), err) == (2, "")
    images = load_digits().images.astype(np.float32)
    labels, probabilities = onnxruntime.InferenceSession(tmp_path / "digits.onnx").run(None, {"image": images})
    expected = load(runs["digits"]).predict(images)
    assert labels.astype(int).tolist() == expected["prediction"].to_list()
    np.testing.assert_allclose(probabilities, expected[:, 1:].to_numpy(), atol=1e-4)


class Fickle(torch.nn.Module):
    def forward(self, features):
        return features[:, :3] * (2 if torch.onnx.is_in_onnx_export() else 1)


def test_a_file_that_disagrees_is_not_written(runs, tmp_path):
    model = load(runs["iris"])
    model.model.members[0].network = Fickle()
    with pytest.raises(UserError, match="differs"):
        model.export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_names_its_install_command(runs, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(UserError, match=r"pip install 'mlplab\[export\]'"):
        load(runs["iris"]).export(tmp_path / "model.onnx")


def test_the_model_folder_cannot_be_overwritten(runs):
    mlplab("export", runs["iris"], "-o", runs["iris"] / "model" / "model.json").refused(".onnx")
