# @package _global_
# 1,797 small handwritten digits, bundled with scikit-learn.
defaults:
  - override /task: multiclass
  - override /model: images
  - override /optimizer: adamw_brisk
  - override /scheduler: warmup_decay
  - override /loss: smoothed

dataset:
  _target_: mlplab.data.Digits
  batch_size: 64

trainer:
  max_epochs: 30
