import pytest
import torch
from harness import train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mlplab.analysis.layers import probe
from mlplab.nn.mlp import MLP
from mlplab.runs.saved_model import load_model


def test_a_probe_finds_the_gradients_and_the_units_that_were_killed():
    torch.manual_seed(0)
    network, loss, features, targets = MLP(5, 1, [8]), torch.nn.MSELoss(), torch.randn(200, 5), torch.randn(200, 1)
    network.hidden[0].bias.data[:2] = -100
    hidden, output = probe(network, loss, features, targets)
    assert (hidden.dead, output.dead) == (0.25, None)
    assert network.output.weight.grad is None
    loss(network(features), targets).backward()
    assert hidden.gradient == pytest.approx(network.hidden[0].weight.grad.norm().item())


@pytest.mark.parametrize("folds", [1, 3])
def test_each_layer_is_logged_every_epoch_and_training_is_unchanged(folds, tmp_path):
    run = "dataset=iris", "model.hidden=[8,8]", "model.dropout=0.2", "model.norm=batch", "trainer.max_epochs=4"
    plain = train(tmp_path / "plain", *run, f"folds={folds}")
    watched = train(tmp_path / "watched", *run, f"folds={folds}", "callbacks=diagnostics")
    assert (watched["test"], watched["execution"]) == (plain["test"], plain["execution"])

    events = EventAccumulator(str(tmp_path / "watched"), size_guidance={"histograms": 0}).Reload()
    for tag in ("weight_std/output", "gradient_norm/hidden.0", "dead_share/hidden.0", "dead_share/hidden.4"):
        assert [point.step for point in events.Scalars(tag)] == [1, 2, 3, 4]
    assert [point.histogram_value.num for point in events.Histograms("weights/output")] == [8 * 3] * 4
    assert watched["best_epochs"] == [4] * folds
    means = [member.network.output.weight.mean().item() for member in load_model(tmp_path / "watched").model.members]
    assert events.Scalars("weight_mean/output")[-1].value == pytest.approx(sum(means) / folds, abs=1e-6)
