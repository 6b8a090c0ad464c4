defaults:
  - mlp

hidden: [16, 8]
norm: batch
