tasks: [regression]
monitor: rmse  # what runs are ranked and searched on
curves: [rmse]  # logged every epoch; all scores are reported at the end
lower_is_better: [loss, rmse, mae]
scores:
  rmse: mlplab.nn.metrics.rmse
  mae: mlplab.nn.metrics.mae
  r2: mlplab.nn.metrics.r2
