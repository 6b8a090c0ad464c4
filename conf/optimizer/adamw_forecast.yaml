# For dataset=series, with scheduler=warmup_decay.
defaults:
  - adamw

lr: 0.004
betas: [0.9, 0.99]
weight_decay: 0.5
