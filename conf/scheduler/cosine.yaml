_target_: mlplab.training.schedules.cosine
interval: step
final: 0.001  # the last rate, as a share of optimizer.lr
early_stopping_from: 0.5  # the share of the epochs that run whatever the patience
