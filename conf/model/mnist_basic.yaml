defaults:
  - mlp

hidden: [128]
