_target_: torch.optim.AdamW
lr: 0.001
betas: [0.9, 0.999]
weight_decay: 0.01
