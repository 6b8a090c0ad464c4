defaults:
  - affine

rotation: 12.0
scale: 0.15
elastic: 0.8
fade: 0.3
