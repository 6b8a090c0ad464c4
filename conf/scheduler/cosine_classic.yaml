# As courses use it: early stopping may end it at any epoch.
defaults:
  - cosine

early_stopping_from: 0.0
