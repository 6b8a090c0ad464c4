# @package _global_
# A sound network drives the training loss of one batch to nearly zero.
defaults:
  - override /callbacks: all_epochs
  - override /augment: none

trainer:
  overfit_batches: 1
  max_epochs: 200
