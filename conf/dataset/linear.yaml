# @package _global_
# y is a weighted sum of standard normal inputs, plus noise.
defaults:
  - override /task: regression
  - override /model: linear
  - override /optimizer: adamw_brisk
  - override /scheduler: warmup_decay

dataset:
  _target_: mlplab.data.Linear
  size: 100
  coefficients: [1.0, 2.0, -1.0]
  noise: 0.1
  data_seed: 0
  batch_size: 8

trainer:
  max_epochs: 100
