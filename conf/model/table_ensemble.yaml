# The default for dataset=table: networks that differ, weighed on out-of-fold predictions.
defaults:
  - table

_target_: mlplab.nn.network_ensemble.TableEnsemble
# What each changes in the settings above; null leaves one out. A model.KEY that you set holds for them all.
networks:
  plain:
    rate: 1.0
  encoded:
    hidden: [128, 128, 128]
    activation: silu
    embedding: 0
    encodings: true
    input_dropout: 0.2
    rate: 1.5  # times optimizer.lr
    decay: 0.3  # times optimizer.weight_decay
