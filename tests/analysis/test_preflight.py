import pytest
from harness import mlplab, real_data

NAMES = {"Inputs": "inputs", "The": "first loss", "Gradients": "gradients", "One": "overfit"}
OUTSIDE = """
import torch
from mlplab.data import Xor

class HalfDetached(torch.nn.CrossEntropyLoss):
    def forward(self, outputs, targets):
        return super().forward((outputs + outputs.detach()) / 2, targets)

class Infinite(Xor):
    def load(self):
        rows = super().load()
        rows.inputs[::10, 0] = torch.inf
        return rows
"""


def failures(*arguments, **options):
    result = mlplab("check", *arguments, **options)
    verdicts = [line.split()[:2] for line in result.out.splitlines() if not line.startswith(" ")]
    assert [word for _, word in verdicts] == list(NAMES), result.err
    failed = {NAMES[word] for verdict, word in verdicts if verdict != "pass"}
    assert result.code == bool(failed)
    return failed


@pytest.mark.parametrize(
    "healthy",
    ["dataset=digits model.dropout=0.3", "experiment=iris", "experiment=linear_fit", "dataset=xor loss=focal folds=3"],
)
def test_healthy_settings_pass_and_write_nothing(healthy, tmp_path):
    assert failures(*healthy.split(), cwd=tmp_path) == set()
    assert not list(tmp_path.iterdir())


def test_the_table_recipe_passes():
    assert not failures("dataset=table", f"dataset.path={real_data('tables', 'titanic.csv')}", "dataset.target=Fare")


@pytest.mark.parametrize(
    ("faulty", "expected"),
    [
        ("dataset=digits dataset.scaling=none", {"inputs"}),
        ("dataset=digits dataset.scaling=none model=mlp model.init=he", {"inputs", "first loss"}),
        ("dataset=xor model.hidden=[]", {"overfit"}),
        ("dataset=linear optimizer=sgd optimizer.lr=10", {"overfit"}),
    ],
)
def test_a_fault_fails_its_own_check(faulty, expected):
    assert failures(*faulty.split()) == expected


def test_faults_in_outside_code(tmp_path):
    (tmp_path / "mine.py").write_text(OUTSIDE)
    (tmp_path / "loss").mkdir()
    (tmp_path / "loss/mine.yaml").write_text("_target_: mine.HalfDetached")
    path = {"PYTHONPATH": tmp_path}
    assert failures("dataset=iris", "--config-dir", tmp_path, "loss=mine", env=path) == {"gradients"}
    assert "inputs" in failures("dataset=xor", "dataset._target_=mine.Infinite", env=path)


def test_a_misspelt_key_is_refused():
    mlplab("check", "model.hiden=3").refused("model.hidden")
