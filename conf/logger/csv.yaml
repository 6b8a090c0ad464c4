# metrics.csv and hparams.yaml, in the run folder.
csv:
  _target_: lightning.pytorch.loggers.CSVLogger
  name: ""
  version: ""
