_target_: mlplab.nn.losses.CrossEntropy
tasks: [multiclass]
label_smoothing: 0.0
class_weights: null  # balanced, or one number for each class
