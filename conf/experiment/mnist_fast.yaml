# @package _global_
# The shortest way to 98.5%.
defaults:
  - override /dataset: mnist
  - override /model: images
  - override /loss: smoothed
  - override /optimizer: adamw_sprint
  - override /scheduler: warmup_decay
  - override /augment: none
  - override /callbacks: all_epochs

dataset:
  batch_size: 256

trainer:
  max_epochs: 5
