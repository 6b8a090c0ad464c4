defaults:
  - mlp

hidden: [16]
init: xavier
