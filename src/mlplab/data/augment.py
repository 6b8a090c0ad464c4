"""Random distortion of whole batches, on the device where they live."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from mlplab.errors import UserError
from mlplab.tables.schema import Image, Schema

DEVICES_WITH_BORDER_PADDING = ("cpu", "cuda")  # on Apple GPUs, older torch releases raise an error


class Distortion:
    """Each row is rotated, shifted, scaled and bent by its own random amounts, then gets noise.

    `rotation` (degrees), `shift` (pixels) and `scale` (a share, for each axis) are the largest either way.
    `elastic` is the standard deviation, in pixels, of displacements drawn at `elastic_knots` points along each side
    and interpolated smoothly between (after Simard et al. 2003).
    `noise` is a standard deviation in scaled units.
    Over the last share `fade` of the epochs all of it shrinks toward nothing, so training ends on rows as they are.
    """

    def __init__(
        self,
        schema: Schema,
        rotation: float = 0.0,
        shift: float = 0.0,
        scale: float = 0.0,
        elastic: float = 0.0,
        elastic_knots: int = 4,
        noise: float = 0.0,
        fade: float = 0.0,
    ) -> None:
        self.rotation, self.shift, self.scale = math.radians(rotation), shift, scale
        self.elastic, self.noise, self.fade = elastic, noise, fade
        self.image = schema.image if rotation or shift or scale or elastic else None
        if self.image:
            self.basis = _field_basis(self.image, elastic_knots if elastic else 0)
        elif rotation or shift or scale or elastic:
            raise UserError("This dataset holds no images to rotate, shift, scale or bend. Use augment=noise.")

    def __call__(self, features: Tensor, generator: torch.Generator, progress: float) -> Tensor:
        strength = min((1 - progress) / self.fade, 1.0) if self.fade else 1.0
        if self.image:
            features = self._warp(features, self.image, generator, strength)
        if self.noise:
            noise = torch.randn(features.shape, generator=generator, device=features.device)
            features = features.add(noise, alpha=self.noise * strength)
        return features

    def _warp(self, features: Tensor, image: Image, generator: torch.Generator, strength: float) -> Tensor:
        rows, device = len(features), features.device
        self.basis = self.basis.to(device)
        draws = torch.rand((5, rows), generator=generator, device=device)
        turn, zoom_x, zoom_y, right, down = (draws * 2 - 1) * strength
        cos, sin = (turn * self.rotation).cos(), (turn * self.rotation).sin()
        zoom_x, zoom_y = 1 + zoom_x * self.scale, 1 + zoom_y * self.scale
        affine = torch.stack(
            [cos * zoom_x, sin * zoom_y, -sin * zoom_x, cos * zoom_y, right * self.shift, down * self.shift], 1
        )
        bends = torch.randn((rows, len(self.basis) - 6), generator=generator, device=device) * (self.elastic * strength)
        grid = (torch.cat([affine, bends], 1) @ self.basis).view(rows, image.height, image.width, 2)
        pictures = features.view(rows, 1, image.height, image.width)
        # Scaling has moved the background away from 0, so the border is what lies outside.
        return _sample_with_border(pictures, grid).flatten(1)


def _sample_with_border(pictures: Tensor, grid: Tensor) -> Tensor:
    if grid.device.type in DEVICES_WITH_BORDER_PADDING:
        return functional.grid_sample(pictures, grid, padding_mode="border", align_corners=False)
    height, width = pictures.shape[2:]
    limit = grid.new_tensor([1 - 1 / width, 1 - 1 / height])  # the centres of the outermost pixels
    return functional.grid_sample(pictures, grid.clamp(-limit, limit), align_corners=False)


def _field_basis(image: Image, knots: int) -> Tensor:
    """Every sampling grid is a weighted sum of these fields, so a batch's grids take one matrix product."""
    y, x = torch.meshgrid(*(torch.arange(size) - (size - 1) / 2 for size in (image.height, image.width)), indexing="ij")
    fields = torch.stack([x, y, torch.ones_like(x)])
    if knots:
        bumps = torch.eye(knots**2).view(-1, 1, knots, knots)
        smooth = functional.interpolate(bumps, x.shape, mode="bicubic", align_corners=True)
        fields = torch.cat([fields, smooth[:, 0]])
    pixel = torch.diag(torch.tensor([2 / image.width, 2 / image.height]))  # in grid_sample's units
    return torch.einsum("fhw,ac->fahwc", fields, pixel).reshape(2 * len(fields), -1)
