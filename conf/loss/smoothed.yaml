defaults:
  - cross_entropy

label_smoothing: 0.1
