_target_: mlplab.nn.regression_losses.Quantile
tasks: [regression]
quantiles: [0.1, 0.5, 0.9]  # the prediction is the one nearest to 0.5
