# For counts. Predictions are positive, and add up to the held-out rows' total.
_target_: mlplab.nn.regression_losses.Tweedie
tasks: [regression]
power: 1.0
