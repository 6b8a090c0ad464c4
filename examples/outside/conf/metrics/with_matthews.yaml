defaults:
  - binary

scores:
  matthews: rings.matthews
