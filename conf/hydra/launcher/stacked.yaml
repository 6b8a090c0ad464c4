# Trains jobs of one shape together, and spreads the stacks over this machine's cores and GPUs.
_target_: hydra_plugins.mlplab_sweeps.launchers.StackedLauncher
cores: null  # how many to use; null takes all
max_stack: 64  # the most networks in one stack; 1 trains every job alone
