"""The callbacks that `conf/callbacks` names. They add to Lightning's what a stack of members needs."""

from mlplab.training.callbacks.checkpoint import RunCheckpoint
from mlplab.training.callbacks.early_stopping import MemberEarlyStopping
from mlplab.training.callbacks.lr_monitor import EpochLearningRateMonitor
from mlplab.training.callbacks.progress import EpochProgressBar
from mlplab.training.callbacks.stop_at import StopAt

__all__ = ["EpochLearningRateMonitor", "EpochProgressBar", "MemberEarlyStopping", "RunCheckpoint", "StopAt"]
