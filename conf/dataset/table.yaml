# @package _global_
# Your own table: dataset=table dataset.path=churn.csv dataset.target=Churn
defaults:
  - override /task: auto
  - override /model: table_ensemble
  - override /optimizer: adamw_table
  - override /scheduler: table

dataset:
  _target_: mlplab.data.Table
  path: null  # CSV or TSV (also compressed), Parquet or Excel
  target: null  # a name, a position (-1 is the last), or a list of them
  task: ${task}  # follows task=; set that instead
  test_path: null  # a file of test rows; all of path then serves for fitting and validation
  group: null  # rows that share this column's value stay on one side of every split
  time: null  # validation and test rows come after the training rows in this column
  weight: null  # a column that says how much each row counts in the loss and the scores
  exposure: null  # a column such as years insured: the model then predicts the target for each unit of it
  drop: null  # columns to leave out
  # Columns to use as these kinds, whatever they look like:
  numbers: null
  categories: null
  booleans: null
  dates: null
  texts: null
  # Worked out from the file where they are null:
  encoding: null  # such as utf-8, utf-16, cp1252 or gb18030
  separator: null  # one character, or comma, semicolon, tab, space or pipe
  decimal: null  # point or comma
  header: null  # true or false
  skip: null  # lines above the table
  date_format: null  # day-first, month-first, spreadsheet, or a pattern such as %d/%m/%Y
  sheet: null  # of a workbook: its name, or its number from 1
  batch_size: 256

folds: 5

trainer:
  max_epochs: 40
