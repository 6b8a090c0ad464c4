"""How the default recipe adapts to a table: by its task, its number of rows and its width, and by nothing else."""

from mlplab.config.schema import Config
from mlplab.nn.table_features import FeatureLayout
from mlplab.tables.schema import Schema

BINARY_TASKS = ("binary", "multilabel")
BLENDED_LOSSES = {"binary": "blended_bce", "multilabel": "blended_bce", "multiclass": "blended_cross_entropy"}
# Binary labels carry the least information per row, so a network starts to memorise them soonest.
EPOCHS = {"binary": 32, "multilabel": 32, "regression": 48, "multiclass": 80}
MAX_ENSEMBLE_ROWS = 200_000  # past this, one network that sees nearly all rows is the better use of the time
MIN_FOLDS = 3  # two members would each see only half of the rows
MAX_STACKED_FEATURES = 20_000  # folds times features: bounds the memory of the first layer
BATCH_SIZES = ((300, 32), (600, 64), (1_500, 128), (50_000, 256))  # (maximum rows, batch size)


def fold_count(rows: int, features: int) -> int:
    wanted = 8 if rows <= 8_000 else 5 if rows <= MAX_ENSEMBLE_ROWS else 1
    folds = min(wanted, rows, MAX_STACKED_FEATURES // features)
    return folds if folds >= MIN_FOLDS else 1


def batch_size(rows: int, folds: int) -> int:
    """Choose a multiple of 8 whose last batch is at least half full: a step on a few rows would blur the weights."""
    largest = next((size for max_rows, size in BATCH_SIZES if rows <= max_rows), 512)
    training_rows = rows - rows // folds
    even = (size for size in range(largest, largest // 2, -8) if -training_rows % size <= size // 2)
    return next(even, largest)


def epoch_count(task: str, rows: int) -> int:
    return max(round(EPOCHS[task] * min(20_000 / rows, 1) ** 0.5), 4)


def network_settings(task: str, numbers: int) -> dict[str, object]:
    settings: dict[str, object] = {}
    if task in BINARY_TASKS:
        settings |= {"model.input_dropout": 0.4, "model.fade": 1.0}
    if task == "regression" and numbers <= 40:
        settings |= {"model.bins": 32, "model.curves": 4}
    if numbers > 200:  # the curves would take most of the time and memory
        settings |= {"model.bins": 4, "model.curves": 1}
    return settings


def overrides(task: str, schema: Schema, rows: int, config: Config) -> list[str]:
    """List the overrides for this many training and validation rows; none under an experiment or a debug option."""
    groups = config.groups
    is_linear = config.model.arguments.get("hidden") == [] and not config.dataset.arguments.get("format_1")
    linear = ["+dataset.linear=true"] if is_linear else []
    if groups.get("experiment") or groups.get("debug"):
        return linear
    layout = FeatureLayout.of(schema)
    folds = fold_count(rows, sum(layout.widths))
    settings: dict[str, object] = {
        "folds": folds,
        "dataset.batch_size": batch_size(rows, folds),
        "trainer.max_epochs": epoch_count(task, rows),
    }
    if rows > MAX_ENSEMBLE_ROWS:
        settings["dataset.val_size"] = 0.05
    if groups["model"] == "table":
        if task in BLENDED_LOSSES and rows <= MAX_ENSEMBLE_ROWS:  # the few epochs of a larger table memorise little
            settings["loss"] = BLENDED_LOSSES[task]
        settings |= network_settings(task, layout.values)
    if linear:  # regularisation would flatten its slopes
        unregularised = {"model": "input_dropout", "optimizer": "weight_decay"}
        settings |= {f"{group}.{key}": 0.0 for group, key in unregularised.items() if key in config.to_dict()[group]}
        if groups["optimizer"] == "adamw_table":
            settings["optimizer.lr"] = 0.05  # one weight must travel as far as a whole network does
    return [*linear, *(f"{key}={value}" for key, value in settings.items())]
