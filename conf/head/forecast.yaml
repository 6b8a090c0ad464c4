_target_: mlplab.nn.forecast_head.ForecastHead
task: regression
