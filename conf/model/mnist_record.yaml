defaults:
  - mlp

hidden: [768, 512, 512, 512]
norm: batch
