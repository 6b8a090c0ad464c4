# Later entries win: a task brings a head, a loss and metrics; a dataset brings its task and a recipe;
# an experiment replaces the recipe; the command line beats them all.
defaults:
  - _self_
  - trainer: default
  - callbacks: default
  - logger: tensorboard
  - model: mlp
  - optimizer: adam
  - scheduler: none
  - augment: none
  - head: multiclass
  - loss: cross_entropy
  - metrics: multiclass
  - task: multiclass
  - dataset: digits
  - experiment: null
  - debug: null
  - search: null
  - override hydra/launcher: stacked
  - override hydra/sweeper: mlplab
  - override hydra/help: mlplab
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0  # initial weights, batch order, dropout and augmentation; never the split
folds: 1  # more than 1 cross-validates, and saves the members as one ensemble
budget: null  # minutes, for a table: further networks are trained until then, and join the ensemble
rounds: null  # what a budget trained, as the run records it; with this, exactly those are trained
resume: null  # a run folder to continue
init_from: null  # a run whose weights and preprocessing this new one starts from
freeze: 0  # with init_from: how many of the first layers keep their weights; -1 trains the last layer only
report: true  # a single run ends with report.html; `mlplab report RUN` builds it later
calibrate: true  # fits a temperature on the validation or out-of-fold rows, and keeps it where it helps

# Binary tasks decide at 0.5. Or: threshold=0.3, threshold=f1, or one of these aims, met on the validation rows.
threshold:
  recall: null  # the share of positives to find
  precision: null  # the share of alarms that must be true
  miss_cost: null  # the costs of the two errors; the one left out is 1
  false_alarm_cost: null

dataset:
  batch_size: 32
  scaling: standard  # standard, minmax or none; fitted on the training rows
  test_size: 0.2  # a share of all rows, or a count; unused where the data brings its own test set
  val_size: 0.25  # a share of the rows that remain, or a count
  split_seed: 0
  positive: null  # of two classes, the one to detect; otherwise the second

speed:
  fast: true  # false always takes Lightning's standard loop
  threads: auto
  cuda_graph: true
  compile: false  # torch.compile on the fast route: needs a C++ compiler, and pays only on long runs

hydra:
  output_subdir: null  # the run writes its own config.yaml, once that has been checked
  job:
    name: mlplab
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S.%f}_${hydra.runtime.choices.dataset}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S.%f}_sweep
