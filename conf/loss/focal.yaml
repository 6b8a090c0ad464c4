_target_: mlplab.nn.losses.Focal
tasks: [binary, multiclass, multilabel]
gamma: 2.0
