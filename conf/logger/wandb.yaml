# Lightning's WandbLogger; add its other arguments with a plus. Needs the extra `wandb`.
wandb:
  _target_: mlplab.training.loggers.wandb_logger
  project: mlplab
  offline: false
