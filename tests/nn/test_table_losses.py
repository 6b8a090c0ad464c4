import pytest
import torch
from torch.nn import functional

from mlplab.nn.table_losses import BlendedBinaryCrossEntropy, BlendedCrossEntropy


def test_with_equal_classes_blending_is_label_smoothing():
    logits, targets = torch.randn(12, 3, generator=torch.Generator().manual_seed(0)), torch.arange(12) % 3
    loss = BlendedCrossEntropy(3, blend=0.1)
    loss.prepare(targets)
    torch.testing.assert_close(loss(logits, targets), functional.cross_entropy(logits, targets, label_smoothing=0.1))


@pytest.mark.parametrize("binary", [True, False])
def test_a_rare_class_is_not_inflated(binary):
    """The best constant prediction is still the class's own frequency."""
    targets, frequencies = (torch.arange(200) == 0).long(), torch.tensor([0.995, 0.005])
    loss = BlendedBinaryCrossEntropy(1, blend=0.2) if binary else BlendedCrossEntropy(2, blend=0.2)
    targets = targets[:, None].float() if binary else targets
    logits = (frequencies[1:].logit() if binary else frequencies.log()).requires_grad_()
    loss.prepare(targets)
    loss(logits.expand(200, -1), targets).backward()
    assert logits.grad.abs().max() < 1e-6
