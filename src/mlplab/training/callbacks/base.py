"""What mlplab's callbacks share."""

from typing import TypeVar

from lightning.pytorch import Callback, Trainer

from mlplab.training.module import MLPModule

CallbackType = TypeVar("CallbackType", bound=Callback)


def module_of(trainer: Trainer) -> MLPModule:
    """Return the module with its own type. Lightning's hooks promise only a LightningModule."""
    module = trainer.lightning_module
    assert isinstance(module, MLPModule)
    return module


def callbacks_of(trainer: Trainer, kind: type[CallbackType]) -> list[CallbackType]:
    return [callback for callback in trainer.callbacks if isinstance(callback, kind)]  # type: ignore[attr-defined]
