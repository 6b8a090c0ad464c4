# @package _global_
# 3-10-1 on data that needs no hidden layer.
defaults:
  - override /dataset: linear
  - override /model: linear_mlp
  - override /loss: mse
  - override /optimizer: sgd
  - override /scheduler: none
  - override /augment: none
  - override /callbacks: all_epochs

dataset:
  batch_size: 32

trainer:
  max_epochs: 200
