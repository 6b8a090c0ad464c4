# @package _global_
defaults:
  - override /task: binary

dataset:
  _target_: rings.Rings

trainer:
  max_epochs: 30
