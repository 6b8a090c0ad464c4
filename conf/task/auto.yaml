# @package _global_
# The dataset infers the task from its target, and that task's head, loss and metrics replace these.
task: auto

# Until then the multiclass loss stands in, and the command line must also be able to name the binary one's setting.
loss:
  positive_weight: null
