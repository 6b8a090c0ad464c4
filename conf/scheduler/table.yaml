# For dataset=table. Every epoch runs: a member that has stalled at a high rate may still gain as the rate falls.
defaults:
  - warmup_decay

warmup: 0.05
early_stopping_from: 1.0
