defaults:
  - mlp

hidden: [128, 64]
init: he
