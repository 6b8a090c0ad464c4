# A high peak rate, meant for scheduler=warmup_decay.
defaults:
  - adamw

lr: 0.01
betas: [0.9, 0.99]
weight_decay: 0.05
