defaults:
  - default

app_name: mlplab
template: |
  Train a multilayer perceptron.

    python train.py dataset=mnist model.hidden=256                  (installed: mlplab train ...)
    python train.py -m dataset=iris optimizer.lr=0.01,0.1 seed=0,1  a sweep
    python train.py resume=outputs/RUN                              continue a run
    python train.py experiment=xor --cfg job                        show the settings without training

  Groups, chosen with GROUP=OPTION:

  $APP_CONFIG_GROUPS
  Settings, changed with KEY.NAME=VALUE:

  $CONFIG
  Any other Trainer flag passes through with a plus, as in +trainer.max_time=00:00:05:00.
  Hydra's own flags: --hydra-help
