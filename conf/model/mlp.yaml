_target_: mlplab.nn.mlp.MLP
hidden: [128, 64]  # 256, [256,128], or [] for a linear model
activation: relu  # relu, leaky_relu, elu, gelu, silu, tanh or sigmoid
norm: none  # none, batch or layer
dropout: 0.0
input_dropout: 0.0
init: default  # default, he or xavier
