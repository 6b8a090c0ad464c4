# For wide networks and tens of epochs.
defaults:
  - adamw_brisk

lr: 0.005
