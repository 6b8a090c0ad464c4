# Lightning's MLFlowLogger; add its other arguments with a plus. Needs the extra `mlflow`.
mlflow:
  _target_: mlplab.training.loggers.mlflow_logger
  experiment_name: mlplab
  tracking_uri: null  # otherwise MLFLOW_TRACKING_URI, or else mlflow.db in the run folder
