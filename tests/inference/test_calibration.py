import pytest
import torch
from harness import train

from mlplab.data import Digits
from mlplab.inference.calibration import fit_temperature
from mlplab.runs.saved_model import load_model


def honest(rows, outputs, seed=0):
    """Logits, and targets drawn at just the odds that they state."""
    random = torch.Generator().manual_seed(seed)
    logits = 2 * torch.randn(rows, outputs, generator=random)
    if outputs > 2:
        return logits, logits.softmax(1).multinomial(1, generator=random)[:, 0]
    return logits, logits.sigmoid().bernoulli(generator=random)


@pytest.mark.parametrize("outputs", [1, 2, 5])
@pytest.mark.parametrize("overconfidence", [0.5, 2.5])
def test_a_known_temperature_is_found(outputs, overconfidence):
    logits, targets = honest(5000, outputs)
    assert fit_temperature(overconfidence * logits, targets) == pytest.approx(overconfidence, rel=0.08)


def test_honest_odds_are_nearly_always_left_alone():
    assert sum(fit_temperature(*honest(200, 1, seed)) != 1 for seed in range(100)) <= 10


@pytest.mark.parametrize("rows", [100, 1000])
def test_rows_without_an_error_justify_only_so_much_confidence(rows):
    logits = torch.tensor([[2.0], [-2.0]]).repeat(rows // 2, 1)
    confidence = (2 / torch.tensor(fit_temperature(logits, (logits > 0).float()))).sigmoid()
    assert confidence == pytest.approx((rows + 1) / (rows + 2), abs=1e-3)  # Laplace's rule of succession


def test_a_few_rows_show_nothing():
    assert fit_temperature(*honest(9, 1)) == 1


@torch.no_grad()
def test_the_default_digits_model_is_as_sure_as_it_is_right(tmp_path):
    result, data = train(tmp_path), Digits()
    confidence = load_model(tmp_path).model(data.rows.inputs[data.test_rows]).amax(1).mean()
    assert confidence == pytest.approx(result["test"]["accuracy"], abs=0.02)


def test_it_is_saved_with_every_member_and_changes_no_decision_of_one(tmp_path):
    timid = ("dataset=xor", "dataset.noise=0.3", "task=multiclass", "loss.label_smoothing=0.5", "trainer.max_epochs=10")
    plain, calibrated = (train(tmp_path / f"{on}", *timid, f"calibrate={on}") for on in (False, True))
    assert plain["temperature"] is None
    assert calibrated["test"]["log_loss"] < 0.8 * plain["test"]["log_loss"]
    assert calibrated["test"]["accuracy"] == plain["test"]["accuracy"]

    folded = train(tmp_path / "folds", *timid, "calibrate=true", "folds=3")
    members = load_model(tmp_path / "folds").model.members
    assert [float(member.head.temperature) for member in members] == [folded["temperature"]] * 3
