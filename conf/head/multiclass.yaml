_target_: mlplab.nn.heads.MulticlassHead
task: multiclass
