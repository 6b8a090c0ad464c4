# @package _global_
# 4-16-3 with Xavier initialisation, momentum and cosine annealing to 1e-5.
defaults:
  - override /dataset: iris
  - override /model: iris
  - override /loss: cross_entropy
  - override /optimizer: sgd
  - override /scheduler: cosine_classic
  - override /augment: none
  - override /callbacks: patience_10

calibrate: false

dataset:
  batch_size: 32
  val_size: 0.1

trainer:
  max_epochs: 200
