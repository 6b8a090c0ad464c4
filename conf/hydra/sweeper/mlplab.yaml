# Every combination, or a search with search=optuna. It goes on past a failed job, and ends with the table of results.
_target_: hydra_plugins.mlplab_sweeps.sweeper.ComparingSweeper
params: null  # overrides to sweep, for experiment files
