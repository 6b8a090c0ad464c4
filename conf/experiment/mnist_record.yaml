# @package _global_
# One MLP on distorted digits, for about ten minutes on two cores.
defaults:
  - override /dataset: mnist
  - override /model: mnist_record
  - override /loss: smoothed
  - override /optimizer: adamw_marathon
  - override /scheduler: warmup_decay
  - override /augment: elastic
  - override /callbacks: all_epochs

dataset:
  batch_size: 512

trainer:
  max_epochs: 350
