# @package _global_
defaults:
  - override /head: multilabel
  - override /loss: bce
  - override /metrics: multilabel

task: multilabel
