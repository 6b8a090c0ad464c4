defaults:
  - binary
