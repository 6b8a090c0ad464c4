defaults:
  - default

early_stopping:
  patience: 10
