# @package _global_
# One small hidden layer solves it; model.hidden=[] cannot.
defaults:
  - override /dataset: xor
  - override /model: tiny
  - override /loss: bce
  - override /optimizer: sgd
  - override /scheduler: none
  - override /augment: none
  - override /callbacks: all_epochs

calibrate: false

dataset:
  batch_size: 32

trainer:
  max_epochs: 50
