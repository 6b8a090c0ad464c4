# @package _global_
# No use of image structure: it would do as well with the pixels shuffled.
defaults:
  - override /dataset: mnist
  - override /model: mnist_invariant
  - override /loss: smoothed
  - override /optimizer: adamw_steady
  - override /scheduler: warmup_decay
  - override /augment: heavy_noise
  - override /callbacks: last_epoch

dataset:
  batch_size: 512
  val_size: 1000  # the recipe was chosen on 5,000; now they are worth more as training rows

trainer:
  max_epochs: 100
