# @package _global_
# Forecast one series or many: dataset=series dataset.path=sales.csv dataset.target=units dataset.horizon=14
defaults:
  - override /task: regression
  - override /head: forecast
  - override /loss: quantile
  - override /metrics: forecast
  - override /model: forecaster
  - override /optimizer: adamw_forecast
  - override /scheduler: warmup_decay
  - override /callbacks: last_epoch

dataset:
  _target_: mlplab.data.Series
  path: null  # CSV or TSV (also compressed), Parquet or Excel
  target: null  # a name, or a position (-1 is the last)
  group: null  # the column with each series' id
  time: null  # the column that orders the rows; otherwise the only date column, or the file's order
  horizon: null  # how many steps to forecast at once; otherwise one
  known: null  # columns whose future values are known, such as holidays and prices
  drop: null  # columns to leave out
  categories: null  # columns of numbers that are codes
  step: null  # row counts each row as a step, whatever its time
  drop_spikes: true  # a lone value far from all those around it counts as a blank
  season: null  # in steps; otherwise from the calendar, or from the values
  window: null  # how many earlier values a forecast sees; otherwise from the horizon and the season
  test_size: auto  # the backtest's last steps: a count, or a share
  val_size: auto  # the steps before those
  # Worked out from the file where they are null:
  encoding: null  # such as utf-8, utf-16, cp1252 or gb18030
  separator: null  # one character, or comma, semicolon, tab, space or pipe
  decimal: null  # point or comma
  header: null  # true or false
  skip: null  # lines above the table
  date_format: null  # day-first, month-first, spreadsheet, or a pattern such as %d/%m/%Y
  sheet: null  # of a workbook: its name, or its number from 1
  batch_size: 64

folds: 5  # members, which differ by their seeds

trainer:
  max_epochs: 40
