# @package _global_
defaults:
  - override /head: regression
  - override /loss: mse
  - override /metrics: regression

task: regression
