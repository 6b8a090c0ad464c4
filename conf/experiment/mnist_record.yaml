# @package _global_
# One MLP on distorted digits, for about ten minutes on two cores.
defaults:
  - override /dataset: mnist
  - override /model: mnist_record
  - override /loss: smoothed
  - override /optimizer: adamw_marathon
  - override /scheduler: warmup_decay
  - override /augment: elastic
  - override /callbacks: last_epoch

dataset:
  batch_size: 512
  val_size: 1000  # the recipe was chosen on 5,000; now they are worth more as training rows

trainer:
  max_epochs: 350
