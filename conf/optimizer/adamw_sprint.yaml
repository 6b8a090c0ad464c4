# Short memories, for runs of a few hundred steps.
defaults:
  - adamw_brisk

lr: 0.02
betas: [0.8, 0.95]
