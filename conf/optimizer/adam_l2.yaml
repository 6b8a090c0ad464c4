defaults:
  - adam

weight_decay: 1.0e-5
