_target_: mlplab.nn.heads.BinaryHead
task: binary
