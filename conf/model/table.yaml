# For dataset=table: learned encodings of the columns in front of this MLP.
defaults:
  - mlp

_target_: mlplab.nn.table_mlp.TableMLP
hidden: [256, 256]
init: he
bins: 16  # equally filled ranges of each number
curves: 2  # learned functions of each number, straight within a bin
embedding: 8  # learned values for each category of a many-valued column; 0 for none
encodings: false  # whether the target and count encodings are inputs
input_dropout: 0.25  # the share of the columns that is hidden as training starts
fade: 3.0  # that share falls as the training that remains, to this power
