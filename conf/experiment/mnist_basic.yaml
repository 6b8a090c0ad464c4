# @package _global_
# The classic 784-128-10 network.
defaults:
  - override /dataset: mnist
  - override /model: mnist_basic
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
