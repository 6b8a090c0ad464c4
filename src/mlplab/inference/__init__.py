"""Answers from a saved model, with neither Lightning nor Hydra."""
