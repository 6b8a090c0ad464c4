# @package _global_
# The dataset infers the task from its target, and that task's head, loss and metrics replace these.
task: auto
