# @package _global_
defaults:
  - override /head: multiclass
  - override /loss: cross_entropy
  - override /metrics: multiclass

task: multiclass
