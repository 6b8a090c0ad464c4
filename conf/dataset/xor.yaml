# @package _global_
# Noisy points around the four corners of a square.
defaults:
  - override /task: binary
  - override /model: tiny
  - override /optimizer: adamw_brisk
  - override /scheduler: warmup_decay

dataset:
  _target_: mlplab.data.Xor
  size: 1000
  noise: 0.1
  data_seed: 0
  batch_size: 32

trainer:
  max_epochs: 30
