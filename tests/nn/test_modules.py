"""The network, its scaling and its losses, against independent references."""

import numpy as np
import pytest
import torch
from sklearn import preprocessing
from sklearn.utils.class_weight import compute_class_weight
from torchvision.ops import sigmoid_focal_loss

from mlplab.config.schema import ModelConfig
from mlplab.nn import dropout, losses, mlp
from mlplab.nn.dropout import Dropout, keep_mask
from mlplab.nn.scaling import Scaler
from mlplab.nn.stack import Stack, select_member
from mlplab.tables.schema import Image, Schema, numeric_columns


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("activation", mlp.ACTIVATIONS)
@pytest.mark.parametrize("norm", ["none", *mlp.NORMS])
def test_a_stack_computes_what_its_members_do(activation, norm):
    ModelConfig.model_validate({"_target_": "mlplab.nn.mlp.MLP", "activation": activation, "norm": norm})
    members, rows = [mlp.MLP(5, 2, [7, 3], activation, norm) for _ in range(3)], torch.randn(3, 9, 5)
    stack = Stack(members)
    torch.testing.assert_close(
        stack(rows), torch.stack([member(own) for member, own in zip(members, rows, strict=True)])
    )
    torch.testing.assert_close(select_member(stack.state_dict(prefix="it."), 2), members[2].state_dict(prefix="it."))


@pytest.mark.parametrize(("init", "variance"), [("default", 1 / 1200), ("he", 2 / 400), ("xavier", 2 / 600)])
def test_initial_variance(init, variance):
    assert mlp.MLP(400, 2, 200, init=init).hidden[0].weight.var().item() == pytest.approx(variance, rel=0.03)


@pytest.mark.parametrize("p", [0.05, 0.5, 0.9])
def test_dropout_is_unbiased_and_independent(p):
    dropped = Dropout(p)(torch.ones(100_001, 8))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([p] * 8, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.02)
    torch.testing.assert_close(dropped.T.corrcoef(), torch.eye(8), atol=0.02, rtol=0)
    assert Dropout(p).eval()(torch.ones(3)).tolist() == [1, 1, 1]


@pytest.mark.parametrize("has_64_bits", [True, False])
def test_each_member_of_a_stack_gets_its_own_mask_at_its_own_rate(has_64_bits, monkeypatch):
    if not has_64_bits:
        monkeypatch.setattr(dropout, "DEVICES_WITH_64_RANDOM_BITS", ())
        monkeypatch.delattr(torch, "randint")
    rates = torch.tensor([0.0, 0.05, 0.5, 0.5, 0.9])
    masks = torch.vmap(keep_mask, randomness="different")(torch.empty(5, 100_001, 4, dtype=torch.bfloat16), rates)
    assert (masks.dtype, masks.unique().tolist(), bool(masks[0].all())) == (torch.bfloat16, [0, 1], True)
    torch.testing.assert_close(masks.float().mean(1), 1 - rates[:, None].expand(5, 4), atol=0.01, rtol=0)
    torch.testing.assert_close(masks[1:].float().mT.flatten(0, 1).corrcoef(), torch.eye(16), atol=0.02, rtol=0)


@pytest.mark.parametrize(("method", "reference"), [("standard", "StandardScaler"), ("minmax", "MinMaxScaler")])
def test_scaling(method, reference):
    rows = np.random.default_rng(0).standard_normal((50, 3)) * [1, 0, 1e-3] + [1e9, 5, 0]
    scaler = Scaler(Schema(numeric_columns("abc"), ()), method)
    scaler.fit(torch.from_numpy(rows[:30]))
    expected = getattr(preprocessing, reference)().fit(rows[:30]).transform(rows)
    np.testing.assert_allclose(scaler(torch.from_numpy(rows)), expected, atol=1e-5)
    assert scaler(torch.full((1, 3), torch.nan))[0].tolist() == pytest.approx(expected[:30].mean(0), abs=1e-5)


def test_pixels_share_one_scale():
    pixels = torch.randint(256, (20, 4), dtype=torch.uint8)
    scaler = Scaler(Schema(numeric_columns("abcd"), (), Image(2, 2)))
    scaler.fit(pixels)
    torch.testing.assert_close(scaler(pixels), (pixels - pixels.float().mean()) / pixels.float().std(correction=0))


def test_balanced_class_weights():
    labels, loss = torch.tensor([0] * 7 + [1] * 2 + [2]), losses.CrossEntropy(3, class_weights="balanced")
    loss.prepare(labels)
    np.testing.assert_allclose(loss.weight, compute_class_weight("balanced", classes=np.arange(3), y=labels.numpy()))


def test_focal_loss():
    logits, labels = torch.randn(40, 1) * 5, torch.randint(2, (40, 1))
    expected = sigmoid_focal_loss(logits, labels.float(), alpha=-1, gamma=2, reduction="mean")
    torch.testing.assert_close(losses.Focal(2)(logits, labels.float()), expected)
    torch.testing.assert_close(losses.Focal(2)(torch.cat([0 * logits, logits], 1), labels[:, 0]), expected)
