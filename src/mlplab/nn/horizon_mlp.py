"""The default network for series, which predicts the whole horizon at once (after TiDE, Das et al. 2024)."""

from typing import Any

import torch
from torch import Tensor, nn

from mlplab.errors import UserError
from mlplab.nn.mlp import MLP
from mlplab.nn.window_features import feature_widths
from mlplab.tables.schema import Schema

MESSAGE, DECODER_UNITS = 4, 16
SHORTCUT_GAIN = 8.0  # its few weights must travel far


class HorizonMLP(MLP):
    """An MLP on the window, and a small decoder with a linear shortcut, which all the steps share.

    The decoder gets a step's own features and a short message from the MLP, so what holds for one step is learned for
    all. Untrained, it repeats the window's level.
    """

    tolerates_rounding = True

    def __init__(self, inputs: int, outputs: int, schema: Schema, **settings: Any) -> None:
        if not (schema.series and schema.is_forecast):
            raise UserError("model=forecaster needs the windows of dataset=series. Use model=mlp with this dataset.")
        whole, each = feature_widths(schema.series)
        self.whole, self.horizon = whole, schema.series.horizon
        self.quantiles = outputs // self.horizon
        super().__init__(whole, outputs + MESSAGE * self.horizon, **settings)
        self.step_shortcut = nn.Linear(each, 1, bias=False)
        self.decoder = nn.Linear(each + MESSAGE, DECODER_UNITS)
        self.decoder_output = nn.Linear(DECODER_UNITS, self.quantiles)
        for layer in (self.output, self.step_shortcut, self.decoder_output):
            nn.init.zeros_(layer.weight)
        nn.init.zeros_(self.output.bias)
        with torch.no_grad():
            self.decoder_output.bias.copy_(torch.arange(self.quantiles) / self.quantiles - 0.5 + 0.5 / self.quantiles)
        self.takes_rounded_inputs = False

    def forward(self, features: Tensor) -> Tensor:  # (rows, inputs) -> (rows, quantiles * horizon)
        whole, steps = features[:, : self.whole], features[:, self.whole :].unflatten(1, (self.horizon, -1))
        own, message = (
            self.output(self.hidden(whole)).unflatten(1, (self.horizon, -1)).split([self.quantiles, MESSAGE], 2)
        )
        decoded = self.decoder_output(self.decoder(torch.cat([steps.to(message.dtype), message], 2)).relu())
        straight = SHORTCUT_GAIN * self.step_shortcut(steps)
        return (own + decoded + straight).to(features.dtype).mT.flatten(1)
