"""Inference with a saved model, without Lightning or Hydra."""
