import pytest
import torch
from harness import train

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


def test_separated_or_tiny_sets_are_left_alone():
    logits, targets = honest(1000, 1)
    assert fit_temperature(logits, (logits > 0).float()) == 1
    assert fit_temperature(4 * logits[:9], targets[:9]) == 1


def test_it_is_saved_with_every_member_and_changes_no_decision_of_one(tmp_path):
    timid = ("dataset=xor", "dataset.noise=0.3", "task=multiclass", "loss.label_smoothing=0.5", "trainer.max_epochs=10")
    plain, calibrated = (train(tmp_path / f"{on}", *timid, f"calibrate={on}") for on in (False, True))
    assert plain["temperature"] is None
    assert calibrated["test"]["log_loss"] < 0.8 * plain["test"]["log_loss"]
    assert calibrated["test"]["accuracy"] == plain["test"]["accuracy"]

    folded = train(tmp_path / "folds", *timid, "calibrate=true", "folds=3")
    members = load_model(tmp_path / "folds").model.members
    assert [float(member.head.temperature) for member in members] == [folded["temperature"]] * 3
