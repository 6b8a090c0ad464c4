_target_: mlplab.nn.heads.RegressionHead
task: regression
