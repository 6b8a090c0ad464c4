"""Upgrades of what format 1 stored in a run folder. They change what was read, and never the files."""

from typing import Any

from mlplab.runs.settings import Settings

FORMAT_1_TARGETS = {
    "mlplab.data.banknote.Banknote": "mlplab.data.Banknote",
    "mlplab.data.bundled.Digits": "mlplab.data.Digits",
    "mlplab.data.bundled.Iris": "mlplab.data.Iris",
    "mlplab.data.images.FashionMNIST": "mlplab.data.FashionMNIST",
    "mlplab.data.images.MNIST": "mlplab.data.MNIST",
    "mlplab.data.series.Windows": "mlplab.data.series.format_1.Lags",
    "mlplab.data.synthetic.Linear": "mlplab.data.Linear",
    "mlplab.data.synthetic.Xor": "mlplab.data.Xor",
    "mlplab.data.table.Table": "mlplab.data.Table",
    "mlplab.training.best_epoch.BestEpoch": "mlplab.training.callbacks.MemberEarlyStopping",
    "mlplab.training.checkpoints.Checkpoints": "mlplab.training.callbacks.RunCheckpoint",
    "mlplab.training.curves.LearningRate": "mlplab.training.callbacks.EpochLearningRateMonitor",
    "mlplab.training.progress.EpochProgress": "mlplab.training.callbacks.EpochProgressBar",
}
NEWER_KEYS: dict[tuple[str, str], Settings] = {  # by the group and its class, with the values that change nothing
    ("dataset", "mlplab.data.Table"): {"texts": None, "weight": None, "exposure": None},
    ("model", "mlplab.nn.table_mlp.TableMLP"): {"encodings": False},
}
NEWER_SETTINGS: Settings = {"budget": None, "rounds": None, "init_from": None, "freeze": 0}


def migrate_settings(settings: Settings) -> Settings:
    """Upgrade a run's config. Format 1 had no `logger` group, and always logged to TensorBoard."""
    if "logger" in settings:
        return settings
    logger = {"tensorboard": {"_target_": "mlplab.training.loggers.RunTensorBoardLogger"}}
    settings = migrate_targets(settings)
    if settings.get("dataset", {}).get("_target_") in ("mlplab.data.Table", "mlplab.data.series.format_1.Lags"):
        settings["dataset"]["format_1"] = True
    for (group, target), keys in NEWER_KEYS.items():
        if settings.get(group, {}).get("_target_") == target:
            settings[group] |= keys
    settings |= NEWER_SETTINGS
    return settings | {"logger": logger, "groups": settings["groups"] | {"logger": "tensorboard"}}


def migrate_targets(settings: Settings) -> Settings:
    """Rename the classes that have moved, in nested or flat settings."""
    migrated = {key: migrate_targets(value) if isinstance(value, dict) else value for key, value in settings.items()}
    targets = {key: value for key, value in settings.items() if str(key).endswith("_target_")}
    return migrated | {key: FORMAT_1_TARGETS.get(value, value) for key, value in targets.items()}


def migrate_checkpoint(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Upgrade the callbacks' state in a `last.ckpt`. The hyperparameters that it lacks come from the run's config."""
    callbacks = checkpoint.get("callbacks", {})
    if old := callbacks.pop("BestEpoch", None):
        for state in old["standings"]:
            parts = {"network": state.pop("weights"), "loss": state.pop("loss_weights")}
            state["weights"] = {f"{part}.{name}": value for part, own in parts.items() for name, value in own.items()}
            state["wait_count"] = state.pop("waited")
        callbacks["BestWeights"] = {"states": old["standings"], "monitor": old["monitor"] and f"val/{old['monitor']}"}
        callbacks["RunState"] = {"data_hash": checkpoint.pop("data_hash"), "seconds": old["seconds"]}
    return checkpoint


def migrate_weights(stored: dict[str, Any], untrained: dict[str, Any]) -> dict[str, Any]:
    """Give a model of format 1 the floor of an untrained head, which stops no prediction."""
    return {name: value for name, value in untrained.items() if name.endswith("head.floor")} | stored
