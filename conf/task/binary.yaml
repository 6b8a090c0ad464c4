# @package _global_
defaults:
  - override /head: binary
  - override /loss: bce
  - override /metrics: binary

task: binary
