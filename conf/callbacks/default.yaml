# Subclasses of Lightning's EarlyStopping, ModelCheckpoint, LearningRateMonitor and ProgressBar.
early_stopping:
  _target_: mlplab.training.callbacks.MemberEarlyStopping
  monitor: loss  # or any of metrics.scores, on the validation rows; null keeps the last epoch's weights
  patience: 20  # null runs every epoch, and still keeps the best
  min_delta: 0.0
checkpoint:
  _target_: mlplab.training.callbacks.RunCheckpoint
lr_monitor:
  _target_: mlplab.training.callbacks.EpochLearningRateMonitor
progress:
  _target_: mlplab.training.callbacks.EpochProgressBar
