defaults:
  - affine

elastic: 1.0
