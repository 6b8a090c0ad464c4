defaults:
  - mlp

hidden: [1024, 512, 256]
norm: batch
