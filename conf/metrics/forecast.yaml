# For dataset=series.
tasks: [regression]
monitor: mase
curves: [mase]
lower_is_better: [loss, mase, smape, rmse, mae]
scores:
  mase: mlplab.nn.metrics.mase
  smape: mlplab.nn.metrics.smape
  rmse: mlplab.nn.metrics.rmse
  mae: mlplab.nn.metrics.mae
  r2: mlplab.nn.metrics.r2
