# For dataset=table, with scheduler=table.
defaults:
  - adamw

lr: 0.0075
betas: [0.9, 0.97]
weight_decay: 0.5
