defaults:
  - mlp

hidden: []
