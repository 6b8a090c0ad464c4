defaults:
  - default

early_stopping:
  patience: null
