defaults:
  - noise

noise: 1.4
