# For annealed recipes that leave too few validation rows to choose an epoch on.
defaults:
  - all_epochs

early_stopping:
  monitor: null
