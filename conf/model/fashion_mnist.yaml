defaults:
  - mlp

hidden: [512, 256]
norm: batch
dropout: 0.1
