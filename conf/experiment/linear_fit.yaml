# @package _global_
# No hidden layer: the weights are the coefficients.
defaults:
  - override /dataset: linear
  - override /model: linear
  - override /loss: mse
  - override /optimizer: sgd
  - override /scheduler: none
  - override /augment: none
  - override /callbacks: all_epochs

dataset:
  batch_size: 32

trainer:
  max_epochs: 200
