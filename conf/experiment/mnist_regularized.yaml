# @package _global_
# 784-256-128-10 with BatchNorm, dropout, weight decay and a rate halved every 15 epochs.
defaults:
  - override /dataset: mnist
  - override /model: mnist_regularized
  - override /loss: cross_entropy
  - override /optimizer: adam_l2
  - override /scheduler: step
  - override /augment: none
  - override /callbacks: best_accuracy

calibrate: false

dataset:
  batch_size: 64

trainer:
  max_epochs: 30
