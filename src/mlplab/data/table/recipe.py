"""How the default recipe adapts to a table: by its task, its rows, its width and any budget, and by nothing else."""

from mlplab.config.schema import Config
from mlplab.nn.feature_layout import FeatureLayout
from mlplab.runs.settings import Settings
from mlplab.tables.schema import Schema

BINARY_TASKS = ("binary", "multilabel")
BLENDED_LOSSES = {"binary": "blended_bce", "multilabel": "blended_bce", "multiclass": "blended_cross_entropy"}
# Binary labels carry the least information per row, so a network starts to memorise them soonest.
EPOCHS = {"binary": 32, "multilabel": 32, "regression": 48, "multiclass": 80}
MAX_ENSEMBLE_ROWS = 200_000  # past this, one network that sees nearly all rows is the better use of the time
SMALL_ROWS = 8_000
MAX_DETAILED, MAX_CURVED = 40, 200  # numbers: past these, their curves would take most of the time and memory
MIN_FOLDS = 3  # two members would each see only half of the rows
MAX_STACKED_FEATURES = 20_000  # folds times features: bounds the memory of the first layer
AMPLE_SECONDS, AMPLE_FROM = 1e-4, 300_000  # for each row in each epoch, and at least for so many of those
BATCH_SIZES = ((300, 32), (600, 64), (1_500, 128), (50_000, 256))  # (maximum rows, batch size)


def fold_count(rows: int, features: int, wanted: int) -> int:
    folds = min(wanted if rows <= MAX_ENSEMBLE_ROWS else 1, rows, MAX_STACKED_FEATURES // features)
    return folds if folds >= MIN_FOLDS else 1


def batch_size(rows: int, folds: int, largest: int) -> int:
    """Choose a multiple of 8 whose last batch is at least half full: a step on a few rows would blur the weights."""
    training_rows = rows - rows // folds
    even = (size for size in range(largest, largest // 2, -8) if -training_rows % size <= size // 2)
    return next(even, largest)


def epoch_count(task: str, rows: int) -> int:
    return max(round(EPOCHS[task] * min(20_000 / rows, 1) ** 0.5), 4)


def network_settings(task: str, numbers: int) -> Settings:
    settings: Settings = {}
    if task in BINARY_TASKS:
        settings |= {"model.input_dropout": 0.4, "model.fade": 1.0}
    if task == "regression" and numbers <= MAX_DETAILED:
        settings |= {"model.bins": 32, "model.curves": 4}
    if numbers > MAX_CURVED:
        settings |= {"model.bins": 4, "model.curves": 1}
    return settings


def wanted_folds(task: str, rows: int, is_ensemble: bool, budget: float | None) -> int:
    """Spend an ample budget on more folds first: each network then learns from more of the rows."""
    if budget and 60 * budget >= AMPLE_SECONDS * max(rows * epoch_count(task, rows), AMPLE_FROM):
        return 10
    return 8 if rows <= SMALL_ROWS and not is_ensemble else 5


def overrides(task: str, schema: Schema, rows: int, config: Config) -> list[str]:
    """List the overrides for this many training and validation rows; none under an experiment or a debug option."""
    groups, format_1 = config.groups, config.dataset.arguments.get("format_1")
    linear = ["+dataset.linear=true"] if config.model.arguments.get("hidden") == [] and not format_1 else []
    if groups.get("experiment") or groups.get("debug"):
        return linear
    layout = FeatureLayout.of(schema)
    is_ensemble = groups["model"] == "table_ensemble" and not (linear or format_1)
    settings = _training_settings(task, rows, sum(layout.widths), is_ensemble, config)
    if not (is_ensemble or format_1 or config.budget or config.model.arguments.get("encodings")):
        settings["++dataset.crosses"] = "false"  # a lone network has none to fall back on for novel values
    if groups["model"] in ("table", "table_ensemble"):
        if task in BLENDED_LOSSES and rows <= MAX_ENSEMBLE_ROWS:  # the few epochs of a larger table memorise little
            settings["loss"] = BLENDED_LOSSES[task]
            settings |= {"loss.blend": 0.04 if task in BINARY_TASKS else 0.02} if format_1 else {}
        settings |= network_settings(task, layout.values)
        if not is_ensemble:
            settings["model"] = "table"
    if linear:
        settings |= _linear_settings(config)
    return [*linear, *(f"{key}={value}" for key, value in settings.items())]


def _training_settings(task: str, rows: int, features: int, is_ensemble: bool, config: Config) -> Settings:
    is_small = rows <= SMALL_ROWS
    folds = fold_count(rows, features, wanted_folds(task, rows, is_ensemble, config.budget))
    largest = next((size for max_rows, size in BATCH_SIZES if rows <= max_rows), 512)
    settings: Settings = {"folds": folds, "trainer.max_epochs": epoch_count(task, rows)}
    if is_ensemble and is_small and task in BINARY_TASKS:
        settings["trainer.max_epochs"] = 24
    if is_ensemble and (checkpoint := config.callbacks.get("checkpoint")) and checkpoint.is_from("mlplab"):
        settings["++callbacks.checkpoint.min_seconds"] = 2  # writing it can take as long as an epoch
    if is_ensemble and not is_small:  # as accurate in two thirds of the time
        largest = 512
        settings |= {"optimizer.lr": 0.01} if config.groups["optimizer"] == "adamw_table" else {}
    settings["dataset.batch_size"] = batch_size(rows, folds, largest)
    if rows > MAX_ENSEMBLE_ROWS:
        settings["dataset.val_size"] = 0.05
    return settings


def _linear_settings(config: Config) -> Settings:
    """Drop the regularisation, which would flatten the slopes."""
    keys = {"model": "input_dropout", "optimizer": "weight_decay"}
    settings: Settings = {f"{group}.{key}": 0.0 for group, key in keys.items() if key in config.to_dict()[group]}
    if config.groups["optimizer"] == "adamw_table":
        settings["optimizer.lr"] = 0.05  # one weight must travel as far as a whole network does
    return settings
