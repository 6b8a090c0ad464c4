# @package _global_
# Stops at the operation that first gives a NaN gradient.
trainer:
  detect_anomaly: true
