defaults:
  - affine

rotation: 6.0
shift: 0.7
scale: 0.05
fade: 0.6
