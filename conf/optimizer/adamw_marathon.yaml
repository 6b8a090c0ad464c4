# For hundreds of epochs.
defaults:
  - adamw_brisk

lr: 0.004
weight_decay: 0.03
