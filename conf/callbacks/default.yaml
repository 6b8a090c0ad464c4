early_stopping:
  _target_: mlplab.training.best_epoch.BestEpoch
  monitor: loss  # or any of metrics.scores, on the validation rows; null keeps the last epoch's weights
  patience: 20  # null runs every epoch, and still keeps the best
  min_delta: 0.0
checkpoint:
  _target_: mlplab.training.checkpoints.Checkpoints
lr_monitor:
  _target_: mlplab.training.curves.LearningRate
progress:
  _target_: mlplab.training.progress.EpochProgress
