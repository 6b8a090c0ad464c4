# No checkpoints, progress bar or early stopping; the last epoch's weights are kept.
{}
