_target_: torch.optim.lr_scheduler.StepLR
interval: epoch
step_size: 15
gamma: 0.5
