# The validation loss turns up from overconfidence while accuracy still improves.
defaults:
  - all_epochs

early_stopping:
  monitor: accuracy
