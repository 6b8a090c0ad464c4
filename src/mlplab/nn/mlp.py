"""The multilayer perceptron."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from mlplab.nn.dropout import Dropout

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
}
NORMS: dict[str, Callable[[int], nn.Module]] = {"batch": nn.BatchNorm1d, "layer": nn.LayerNorm}
INITIALISERS: dict[str, Callable[[Tensor], Tensor]] = {"he": nn.init.kaiming_normal_, "xavier": nn.init.xavier_uniform_}


class MLP(nn.Module):
    """Blocks of linear, norm, activation and dropout, then a linear output layer."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: int | Sequence[int] = (),
        activation: str = "relu",
        norm: str | None = None,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        init: str = "default",
    ) -> None:
        super().__init__()
        widths = [hidden] if isinstance(hidden, int) else list(hidden)
        self.hidden = nn.Sequential()
        if input_dropout:
            self.hidden.append(Dropout(input_dropout))
        for width in widths:
            # BatchNorm cancels a bias, whose gradient is then rounding noise that Adam would amplify.
            self.hidden.append(nn.Linear(inputs, width, bias=norm != "batch"))
            if norm not in (None, "none"):
                self.hidden.append(NORMS[norm](width))
            self.hidden.append(ACTIVATIONS[activation]())
            if dropout:
                self.hidden.append(Dropout(dropout))
            inputs = width
        self.output = nn.Linear(inputs, outputs)
        # Under autocast the first layer casts its inputs anyway, so they can be stored in low precision.
        self.takes_rounded_inputs = bool(widths)

        if init != "default":
            for layer in self.modules():
                if isinstance(layer, nn.Linear):
                    INITIALISERS[init](layer.weight)
                    if layer.bias is not None:
                        nn.init.zeros_(layer.bias)

    def forward(self, features: Tensor) -> Tensor:  # (rows, inputs) -> (rows, outputs)
        hidden = self.hidden(features)
        # Low-precision outputs are what costs accuracy under autocast, and this layer is cheap.
        with torch.autocast(features.device.type, enabled=False):
            return self.output(hidden.to(self.output.weight.dtype))
