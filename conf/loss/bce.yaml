_target_: mlplab.nn.losses.BinaryCrossEntropy
tasks: [binary, multilabel]
positive_weight: null  # balanced, or a number
