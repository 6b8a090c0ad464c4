defaults:
  - noise

rotation: 10.0
shift: 1.5
scale: 0.1
noise: 0.0
