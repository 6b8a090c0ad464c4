# @package _global_
# The classic 4-16-8-1 network with BatchNorm.
defaults:
  - override /dataset: banknote
  - override /model: banknote
  - override /loss: bce
  - override /optimizer: adam
  - override /scheduler: none
  - override /augment: none
  - override /callbacks: all_epochs

calibrate: false

dataset:
  batch_size: 32

trainer:
  max_epochs: 100
