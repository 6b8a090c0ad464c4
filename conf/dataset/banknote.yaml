# @package _global_
# 1,372 banknotes: class 0 is genuine, 1 is forged.
defaults:
  - override /task: binary
  - override /model: tiny
  - override /optimizer: adamw_brisk
  - override /scheduler: warmup_decay

dataset:
  _target_: mlplab.data.Banknote
  url: https://archive.ics.uci.edu/ml/machine-learning-databases/00267
  batch_size: 32

trainer:
  max_epochs: 40
