# One run on several processes, each taking dataset.batch_size rows a step.
defaults:
  - default

strategy: ddp
devices: 2
