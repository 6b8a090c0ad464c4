# @package _global_
# Forecast a column from its own past: dataset=series dataset.path=sales.csv dataset.target=units
defaults:
  - override /task: regression
  - override /model: forecaster
  - override /optimizer: adamw_brisk
  - override /scheduler: warmup_decay

dataset:
  _target_: mlplab.data.Series
  path: null  # CSV or TSV (also compressed), Parquet or Excel
  target: null  # a name, or a position (-1 is the last)
  window: 24  # how many earlier values a forecast sees
  time: null  # the column that orders the rows; otherwise the only date column, or the file's order
  # Worked out from the file where they are null:
  encoding: null  # such as utf-8, utf-16, cp1252 or gb18030
  separator: null  # one character, or comma, semicolon, tab, space or pipe
  decimal: null  # point or comma
  header: null  # true or false
  skip: null  # lines above the table
  date_format: null  # day-first, month-first, spreadsheet, or a pattern such as %d/%m/%Y
  sheet: null  # of a workbook: its name, or its number from 1
  batch_size: 64

trainer:
  max_epochs: 40
