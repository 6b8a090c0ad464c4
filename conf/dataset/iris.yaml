# @package _global_
# 150 flowers of three species, bundled with scikit-learn.
defaults:
  - override /task: multiclass
  - override /model: tiny
  - override /optimizer: adamw_brisk
  - override /scheduler: warmup_decay

dataset:
  _target_: mlplab.data.Iris
  batch_size: 16

trainer:
  max_epochs: 60
