"""Lightning's loggers for MLflow and Weights & Biases, with defaults that suit a run folder."""

import getpass
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock
from lightning.pytorch.loggers import MLFlowLogger, WandbLogger

from mlplab.errors import UserError, first_line
from mlplab.extras import import_extra


def mlflow_logger(save_dir: str, run_name: str, tracking_uri: str | None = None, **settings: Any) -> MLFlowLogger:
    """Start an MLflow run. Without a URI, here or in MLFLOW_TRACKING_URI, the store is a file in the run folder."""
    import_extra("mlflow", "mlflow")
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        uri = f"sqlite:///{quote(Path(save_dir, 'mlflow.db').as_posix(), safe='/:')}"
        settings.setdefault("artifact_location", Path(save_dir, "artifacts").as_uri())
    # Jobs that start together would race to make the store and the experiment.
    lock = FileLock(Path(tempfile.gettempdir(), f"mlplab-mlflow-{getpass.getuser()}.lock"))
    with lock, _starting("mlflow", "Check logger.mlflow.tracking_uri."):
        logger = MLFlowLogger(run_name=run_name, tracking_uri=uri, **settings)
        _ = logger.experiment
    return logger


def wandb_logger(save_dir: str, run_name: str, **settings: Any) -> WandbLogger:
    """Start a Weights & Biases run of its own, since a stack has several in one process."""
    import_extra("wandb", "wandb")
    defaults: dict[str, Any] = {"name": run_name, "reinit": "create_new", "resume": None}
    if settings.pop("offline", False):  # Lightning would set this for the whole process
        defaults["mode"] = "offline"
    with _starting("wandb", "Run `wandb login`, or set logger.wandb.offline=true."):
        logger = WandbLogger(save_dir=save_dir, **defaults | settings)
        _ = logger.experiment
    return logger


@contextmanager
def _starting(name: str, cure: str) -> Iterator[None]:
    try:
        yield
    except TypeError:  # an unknown setting, which is reported as one
        raise
    except Exception as error:
        raise UserError(f"logger={name} could not start: {first_line(error).rstrip('.')}. {cure}") from error
