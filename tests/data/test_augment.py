"""Each distortion moves pixels by what its setting says."""

from unittest.mock import Mock

import pytest
import torch

from mlplab.data import augment
from mlplab.data.augment import Distortion
from mlplab.tables.schema import Image, Schema

HEIGHT, WIDTH = 21, 31
SCHEMA = Schema((), (), Image(HEIGHT, WIDTH))
Y, X = torch.meshgrid(torch.arange(HEIGHT) - 10.0, torch.arange(WIDTH) - 15.0, indexing="ij")


def sources(progress=0.0, **settings):
    """Where the pixel 8 to the right of the centre is taken from: a distorted ramp holds its own coordinates."""
    distort = Distortion(SCHEMA, **settings)
    ramps = (distort(ramp.flatten().repeat(2000, 1), torch.Generator().manual_seed(0), progress) for ramp in (X, Y))
    return [ramp.view(-1, HEIGHT, WIDTH)[:, 10, 23] for ramp in ramps]


def span(values):
    return [values.min().item(), values.max().item()]


def test_shift_scale_and_rotation():
    x, y = sources(shift=2)
    assert [*span(x), *span(y)] == pytest.approx([6, 10, -2, 2], abs=0.02)
    assert span(sources(scale=0.25)[0]) == pytest.approx([6, 10], abs=0.02)
    x, y = sources(rotation=30)
    assert span(x.hypot(y)) == pytest.approx([8, 8], abs=1e-3)
    assert span(y.atan2(x).rad2deg()) == pytest.approx([-30, 30], abs=0.2)


def test_elastic_noise_and_fading():
    assert sources(elastic=1, elastic_knots=5)[1].std().item() == pytest.approx(1, abs=0.05)  # beside a knot
    assert sources(noise=0.5)[1].std().item() == pytest.approx(0.5, abs=0.03)
    assert span(sources(0.9, shift=2, fade=0.2)[1]) == pytest.approx([-1, 1], abs=0.02)


def test_a_device_without_border_padding_gives_the_same_images(monkeypatch):
    images = torch.rand(200, HEIGHT * WIDTH, generator=torch.Generator().manual_seed(0)) - 2
    distort = Distortion(SCHEMA, rotation=40, shift=12, scale=0.3, elastic=2)
    expected = distort(images, torch.Generator().manual_seed(1), 0.0)
    monkeypatch.setattr(augment, "DEVICES_WITH_BORDER_PADDING", ())
    monkeypatch.setattr(augment.functional, "grid_sample", sample := Mock(wraps=augment.functional.grid_sample))
    torch.testing.assert_close(distort(images, torch.Generator().manual_seed(1), 0.0), expected)
    assert "padding_mode" not in sample.call_args.kwargs
