# For dataset=series: the last value plus a step that this MLP predicts.
defaults:
  - mlp

_target_: mlplab.nn.forecasting.Forecaster
hidden: [128, 128]
activation: silu
