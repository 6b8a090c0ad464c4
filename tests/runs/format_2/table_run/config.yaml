seed: 0
folds: 2
budget: null
rounds: null
resume: null
init_from: null
freeze: 0
report: false
calibrate: true
threshold:
  recall: null
  precision: null
  miss_cost: null
  false_alarm_cost: null
task: binary
dataset:
  _target_: mlplab.data.Table
  batch_size: 128
  scaling: standard
  test_size: 0.2
  val_size: 0.25
  split_seed: 0
  positive: null
  path: churn.csv
  target: Churn
  task: binary
  test_path: null
  group: null
  time: null
  weight: null
  exposure: null
  drop: null
  numbers: null
  categories: null
  booleans: null
  dates: null
  texts: null
  encoding: null
  separator: null
  decimal: null
  header: null
  skip: null
  date_format: null
  sheet: null
model:
  _target_: mlplab.nn.network_ensemble.TableEnsemble
  hidden: 4
  activation: relu
  norm: none
  dropout: 0.0
  input_dropout: 0.4
  init: he
  bins: 16
  curves: 2
  embedding: 8
  encodings: false
  fade: 1.0
  networks:
    plain:
      rate: 1.0
    encoded:
      activation: silu
      embedding: 0
      encodings: true
      input_dropout: 0.2
      rate: 1.5
      decay: 0.3
head:
  _target_: mlplab.nn.heads.BinaryHead
  task: binary
loss:
  _target_: mlplab.nn.table_losses.BlendedBinaryCrossEntropy
  tasks:
  - binary
  - multilabel
  positive_weight: null
  blend: 0.01
metrics:
  scores:
    accuracy: mlplab.nn.metrics.accuracy
    precision: mlplab.nn.metrics.precision
    recall: mlplab.nn.metrics.recall
    f1: mlplab.nn.metrics.f1
    auroc: mlplab.nn.metrics.auroc
    average_precision: mlplab.nn.metrics.average_precision
    log_loss: mlplab.nn.metrics.log_loss
  monitor: auroc
  curves:
  - accuracy
  lower_is_better:
  - loss
  - log_loss
  tasks:
  - binary
  - multiclass
  - multilabel
optimizer:
  _target_: torch.optim.AdamW
  lr: 0.0075
  betas:
  - 0.9
  - 0.97
  weight_decay: 0.5
scheduler:
  _target_: mlplab.training.schedules.warmup_decay
  interval: step
  early_stopping_from: 1.0
  warmup: 0.05
augment:
  _target_: null
trainer:
  max_epochs: 2
  max_steps: -1
  accelerator: auto
  devices: 1
  strategy: auto
  precision: auto
  gradient_clip_val: null
  accumulate_grad_batches: 1
  limit_train_batches: null
  overfit_batches: 0.0
  fast_dev_run: false
  num_sanity_val_steps: 0
  enable_model_summary: false
callbacks:
  early_stopping:
    _target_: mlplab.training.callbacks.MemberEarlyStopping
    monitor: loss
    patience: 20
    min_delta: 0.0
  checkpoint:
    _target_: mlplab.training.callbacks.RunCheckpoint
    min_seconds: 2
  lr_monitor:
    _target_: mlplab.training.callbacks.EpochLearningRateMonitor
  progress:
    _target_: mlplab.training.callbacks.EpochProgressBar
logger:
  tensorboard:
    _target_: mlplab.training.loggers.RunTensorBoardLogger
speed:
  fast: true
  threads: auto
  cuda_graph: true
  compile: false
groups:
  dataset: table
  task: binary
  metrics: binary
  loss: blended_bce
  head: binary
  augment: none
  scheduler: table
  optimizer: adamw_table
  model: table_ensemble
  logger: tensorboard
  callbacks: default
  trainer: default
