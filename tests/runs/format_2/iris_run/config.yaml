seed: 0
folds: 1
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
task: multiclass
dataset:
  _target_: mlplab.data.Iris
  batch_size: 16
  scaling: standard
  test_size: 0.2
  val_size: 0.25
  split_seed: 0
  positive: null
model:
  _target_: mlplab.nn.mlp.MLP
  hidden: 4
  activation: relu
  norm: none
  dropout: 0.0
  input_dropout: 0.0
  init: default
head:
  _target_: mlplab.nn.heads.MulticlassHead
  task: multiclass
loss:
  _target_: mlplab.nn.losses.CrossEntropy
  tasks:
  - multiclass
  label_smoothing: 0.0
  class_weights: null
metrics:
  scores:
    accuracy: mlplab.nn.metrics.accuracy
    precision: mlplab.nn.metrics.precision
    recall: mlplab.nn.metrics.recall
    f1: mlplab.nn.metrics.f1
    auroc: mlplab.nn.metrics.auroc
    average_precision: mlplab.nn.metrics.average_precision
    log_loss: mlplab.nn.metrics.log_loss
  monitor: accuracy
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
  lr: 0.01
  betas:
  - 0.9
  - 0.99
  weight_decay: 0.05
scheduler:
  _target_: mlplab.training.schedules.warmup_decay
  interval: step
  early_stopping_from: 0.9
  warmup: 0.15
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
  dataset: iris
  task: multiclass
  metrics: multiclass
  loss: cross_entropy
  head: multiclass
  augment: none
  scheduler: warmup_decay
  optimizer: adamw_brisk
  model: tiny
  logger: tensorboard
  callbacks: default
  trainer: default
