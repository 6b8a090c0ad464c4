defaults:
  - mlp

hidden: [512, 256]
norm: batch
input_dropout: 0.1
