# The default callbacks, and each layer's weights, gradient size and dead units for TensorBoard and the report.
defaults:
  - default

diagnostics:
  _target_: mlplab.analysis.diagnostics.Diagnostics
  rows: 512  # the fixed sample of training rows on which gradients and dead units are measured
