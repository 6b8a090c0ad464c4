# @package _global_
# python train.py -m search=optuna dataset=digits. Needs the extra `search`.
search:
  trials: 40  # in all, counting those of earlier starts
  minutes: null  # from this start, after which no trial starts
  prune: true  # stop a trial that falls far behind the finished ones
  ensemble: false  # end with a weighted ensemble of the trials, in the folder `ensemble`
  seed: 0
  # Used where the command line gives no range, less the keys that it fixes or the config lacks.
  space:
    - optimizer.lr=tag(log, interval(0.0003, 0.2))
    - optimizer.weight_decay=tag(log, interval(0.00001, 0.3))
    - model.hidden=[32],[128],[512],[64,64],[256,256],[256,128,64]
    - model.dropout=range(0, 0.45, 0.05)
