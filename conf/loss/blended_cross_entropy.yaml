defaults:
  - cross_entropy

_target_: mlplab.nn.table_losses.BlendedCrossEntropy
blend: 0.005  # the share of each label that the class frequencies replace
