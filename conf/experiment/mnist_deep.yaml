# @package _global_
# 784-128-64-10 with He initialisation.
defaults:
  - override /dataset: mnist
  - override /model: mnist_deep
  - override /loss: cross_entropy
  - override /optimizer: adam
  - override /scheduler: none
  - override /augment: none
  - override /callbacks: best_accuracy

calibrate: false

dataset:
  batch_size: 64

trainer:
  max_epochs: 10
