# For dataset=series: this MLP for the whole horizon, and a small decoder for each step.
defaults:
  - mlp

_target_: mlplab.nn.horizon_mlp.HorizonMLP
hidden: [256, 256]
input_dropout: 0.2  # series that share their dates would otherwise be learned by heart
