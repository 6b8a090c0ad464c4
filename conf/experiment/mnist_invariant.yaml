# @package _global_
# No use of image structure: it would do as well with the pixels shuffled.
defaults:
  - override /dataset: mnist
  - override /model: mnist_invariant
  - override /loss: smoothed
  - override /optimizer: adamw_steady
  - override /scheduler: warmup_decay
  - override /augment: heavy_noise
  - override /callbacks: all_epochs

dataset:
  batch_size: 512

trainer:
  max_epochs: 100
