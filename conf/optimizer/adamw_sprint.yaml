# Short memories, for runs of about a thousand steps.
defaults:
  - adamw_brisk

betas: [0.8, 0.95]
