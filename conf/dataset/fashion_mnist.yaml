# @package _global_
# 55,000 pictures of clothes to train, 5,000 to validate, and the official 10,000 to test.
defaults:
  - override /task: multiclass
  - override /model: fashion_mnist
  - override /optimizer: adamw_steady
  - override /scheduler: warmup_decay
  - override /loss: smoothed

dataset:
  _target_: mlplab.data.FashionMNIST
  url: http://fashion-mnist.s3-website.eu-central-1.amazonaws.com
  batch_size: 256
  val_size: 5000

trainer:
  max_epochs: 20
