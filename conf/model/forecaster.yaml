# For dataset=series: this MLP for the whole horizon, beside a linear shortcut and a small decoder for each step.
defaults:
  - mlp

_target_: mlplab.nn.horizon_mlp.HorizonMLP
hidden: [256, 256]
dropout: 0.05
