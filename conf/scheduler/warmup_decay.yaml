_target_: mlplab.training.schedules.warmup_decay
interval: step
warmup: 0.15  # the share of the steps over which the rate rises
early_stopping_from: 0.9  # the share of the epochs that run whatever the patience
