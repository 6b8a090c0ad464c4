defaults:
  - mlp

hidden: [10]
