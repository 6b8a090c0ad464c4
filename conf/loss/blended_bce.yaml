defaults:
  - bce

_target_: mlplab.nn.table_losses.BlendedBinaryCrossEntropy
blend: 0.01  # the share of each label that the class frequencies replace
