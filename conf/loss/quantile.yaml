_target_: mlplab.nn.regression_losses.Quantile
tasks: [regression]
quantiles: [0.1, 0.5, 0.9]  # several always include 0.5, which is the prediction
