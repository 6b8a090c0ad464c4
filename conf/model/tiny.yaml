defaults:
  - mlp

hidden: [16]
