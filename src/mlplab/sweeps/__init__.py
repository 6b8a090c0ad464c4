"""Many runs at once: grids, stacks of jobs, and search. Only `work` and `pruning` import torch."""
