# The same stacks, as tasks of a Ray instance. Needs the extra `ray`.
_target_: hydra_plugins.mlplab_sweeps.launchers.RayLauncher
address: null  # null starts a private instance on loopback; 127.0.0.1:PORT joins one that runs on this machine
cores: null  # how many to use; null takes all
max_stack: 64  # the most networks in one stack; 1 trains every job alone
