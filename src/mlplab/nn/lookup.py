"""A table from whole-number keys to rows of values, whose size is fitted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

FEW_KEYS = 10_000


class Lookup(nn.Module):
    """Maps positive keys to their values, and any other key to zeros.

    Keys are stored negated and sorted, so that a table padded with zeros to the size of another stays sorted.
    """

    keys: Tensor
    values: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(2, dtype=torch.long))
        self.register_buffer("values", torch.zeros(2, width))
        self.register_load_state_dict_pre_hook(_take_stored_size)

    def fill(self, keys: np.ndarray, values: np.ndarray) -> None:
        order = np.argsort(-keys)
        self.keys = torch.from_numpy(np.pad(-keys[order].astype(np.int64), (0, 2)))
        self.values = torch.from_numpy(np.pad(values[order], ((0, 2), (0, 0)))).float()

    def forward(self, keys: Tensor) -> Tensor:  # (rows, keys) -> (rows, keys, width)
        wanted = -keys.long()
        places = self._search(wanted)
        return nn.functional.embedding(places, self.values) * (self.keys[places] == wanted)[..., None]

    def _search(self, wanted: Tensor) -> Tensor:
        """Find the last key up to each wanted one. Written out, this exports to ONNX and is quicker on many rows."""
        if not torch.compiler.is_exporting() and wanted.numel() < FEW_KEYS:
            return (torch.searchsorted(self.keys, wanted, right=True) - 1).clamp_min(0)
        steps = len(self.keys).bit_length() - 1
        rest = len(self.keys) - 2**steps
        places = (self.keys[rest] <= wanted.flatten()).long() * rest
        for step in reversed(range(steps)):
            places = torch.add(
                places, (self.keys[2**step :].gather(0, places) <= wanted.flatten()).long(), alpha=2**step
            )
        return places.view(wanted.shape)


def _take_stored_size(lookup: Lookup, state: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
    for name in ("keys", "values"):
        if prefix + name in state:
            setattr(lookup, name, torch.empty_like(state[prefix + name], device="cpu"))
