_target_: torch.nn.HuberLoss
tasks: [regression]
delta: 1.0  # in standard deviations of the target
