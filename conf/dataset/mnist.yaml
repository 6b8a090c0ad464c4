# @package _global_
# 55,000 handwritten digits to train, 5,000 to validate, and the official 10,000 to test.
defaults:
  - override /task: multiclass
  - override /model: images
  - override /optimizer: adamw_brisk
  - override /scheduler: warmup_decay
  - override /loss: smoothed

dataset:
  _target_: mlplab.data.MNIST
  url: https://ossci-datasets.s3.amazonaws.com/mnist
  batch_size: 256
  val_size: 5000

trainer:
  max_epochs: 12
