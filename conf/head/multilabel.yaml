_target_: mlplab.nn.heads.MultilabelHead
task: multilabel
