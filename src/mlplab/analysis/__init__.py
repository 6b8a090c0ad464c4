"""Reports on a finished run, comparison of runs, and checks before and during training."""
