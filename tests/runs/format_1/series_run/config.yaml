seed: 0
folds: 1
resume: null
report: false
calibrate: false
threshold:
  recall: null
  precision: null
  miss_cost: null
  false_alarm_cost: null
dataset:
  batch_size: 64
  scaling: standard
  test_size: 0.2
  val_size: 0.25
  split_seed: 0
  positive: null
  _target_: mlplab.data.series.Windows
  path: rows.csv
  target: units
  window: 6
  time: null
  encoding: null
  separator: null
  decimal: null
  header: null
  skip: null
  date_format: null
  sheet: null
speed:
  fast: true
  threads: auto
  cuda_graph: true
  compile: false
trainer:
  max_epochs: 2
  accelerator: auto
  devices: 1
  strategy: auto
  precision: auto
  max_steps: -1
  gradient_clip_val: null
  accumulate_grad_batches: 1
  limit_train_batches: null
  overfit_batches: 0.0
  fast_dev_run: false
  num_sanity_val_steps: 0
  enable_model_summary: false
callbacks:
  early_stopping:
    _target_: mlplab.training.best_epoch.BestEpoch
    monitor: loss
    patience: 20
    min_delta: 0.0
  checkpoint:
    _target_: mlplab.training.checkpoints.Checkpoints
  lr_monitor:
    _target_: mlplab.training.curves.LearningRate
  progress:
    _target_: mlplab.training.progress.EpochProgress
model:
  _target_: mlplab.nn.forecasting.Forecaster
  hidden: 4
  activation: silu
  norm: none
  dropout: 0.0
  input_dropout: 0.0
  init: default
optimizer:
  _target_: torch.optim.AdamW
  lr: 0.01
  betas:
  - 0.9
  - 0.99
  weight_decay: 0.05
scheduler:
  _target_: mlplab.training.schedules.warmup_decay
  interval: step
  warmup: 0.15
  early_stopping_from: 0.9
augment:
  _target_: null
head:
  _target_: mlplab.nn.heads.RegressionHead
  task: regression
loss:
  _target_: torch.nn.MSELoss
  tasks:
  - regression
metrics:
  tasks:
  - regression
  monitor: rmse
  curves:
  - rmse
  lower_is_better:
  - loss
  - rmse
  - mae
  scores:
    rmse: mlplab.nn.metrics.rmse
    mae: mlplab.nn.metrics.mae
    r2: mlplab.nn.metrics.r2
task: regression
groups:
  dataset: series
  task: regression
  metrics: regression
  loss: mse
  head: regression
  augment: none
  scheduler: warmup_decay
  optimizer: adamw_brisk
  model: forecaster
  callbacks: default
  trainer: default
