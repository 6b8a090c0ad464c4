"""Reading the weights that runs leave behind."""

import torch
from safetensors.torch import load_file


def saved_weights(folder):
    return load_file(folder / "model" / "weights.safetensors")


def checkpoint(folder, name="last"):
    return torch.load(folder / "checkpoints" / f"{name}.ckpt", map_location="cpu", weights_only=True)


def assert_same_weights(one, other, tolerance=0.0):
    """Both the chosen weights and those of the last epoch."""
    for read in (saved_weights, lambda folder: checkpoint(folder)["state_dict"]):
        torch.testing.assert_close(read(one), read(other), rtol=tolerance, atol=tolerance)
