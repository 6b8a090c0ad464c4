defaults:
  - multiclass

monitor: auroc
