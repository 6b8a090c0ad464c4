tensorboard:
  _target_: mlplab.training.loggers.RunTensorBoardLogger
