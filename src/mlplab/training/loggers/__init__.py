"""The loggers that `conf/logger` names, and a run's use of them."""

from mlplab.training.loggers.services import mlflow_logger, wandb_logger
from mlplab.training.loggers.tensorboard import RunTensorBoardLogger

__all__ = ["RunTensorBoardLogger", "mlflow_logger", "wandb_logger"]
