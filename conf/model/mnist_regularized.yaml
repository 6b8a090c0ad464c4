defaults:
  - mlp

hidden: [256, 128]
norm: batch
dropout: 0.3
