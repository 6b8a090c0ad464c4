"""The further networks of a `budget`: variations on the run's own settings."""

import random
from collections.abc import Collection

from mlplab.config.schema import Config, RoundConfig
from mlplab.data.table.recipe import MAX_CURVED
from mlplab.nn.feature_layout import FeatureLayout
from mlplab.runs.settings import Settings
from mlplab.tables.schema import Schema


def draw_round(config: Config, schema: Schema, seed: int, typed: Collection[str]) -> RoundConfig:
    """Draw one more network, at random: a draw that followed the scores would flatter them.

    Draws stay near the recipe, since those far from it were nearly always worse, and got no weight.
    """
    draw, own = random.Random(seed), config.model.arguments
    encodings = draw.random() < 0.5
    model: Settings = {
        "hidden": [draw.choice([128, 256, 256, 384])] * draw.choice([2, 3, 3]),
        "activation": draw.choice(["relu", "silu", "gelu"] if encodings else ["relu", "relu", "gelu"]),
        "dropout": draw.choice([0.0, 0.05, 0.15]),
        "input_dropout": round(own.get("input_dropout", 0) * draw.choice([0.5, 0.75, 1, 1]), 3),
        "embedding": draw.choice([0, 0, 8] if encodings else [8, 16]),
        "encodings": encodings,
    }
    if FeatureLayout.of(schema).values <= MAX_CURVED:
        model["bins"] = min(max(round(own.get("bins", 16) * draw.choice([0.5, 1, 1, 2])), 2), 256)
    optimizer = {
        key: float(f"{config.optimizer.arguments[key] * spread ** draw.uniform(-1, 1):.2g}")
        for key, spread in (("lr", 1.5), ("weight_decay", 2.5))
        if key in config.optimizer.arguments and f"optimizer.{key}" not in typed
    }
    model = {key: value for key, value in model.items() if f"model.{key}" not in typed}
    epochs = config.trainer.max_epochs * draw.choice([1, 1, 1, 2])
    return RoundConfig(seed=seed % 2**31, epochs=epochs, model=model, optimizer=optimizer)
