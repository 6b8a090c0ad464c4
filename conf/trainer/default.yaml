# Arguments of Lightning's Trainer. Add any other with a plus: +trainer.profiler=simple
max_epochs: 100
accelerator: auto  # a GPU where there is one and the network is large enough to gain
devices: 1
strategy: auto
precision: auto  # bf16-mixed where that is faster and costs no accuracy, else 32-true
max_steps: -1
gradient_clip_val: null
accumulate_grad_batches: 1
limit_train_batches: null
overfit_batches: 0.0
fast_dev_run: false
num_sanity_val_steps: 0
enable_model_summary: false
