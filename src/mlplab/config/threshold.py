"""Which threshold settings can work together."""

from mlplab.errors import UserError
from mlplab.runs.folder import Config


def check_threshold(config: Config) -> None:
    setting = config["threshold"]
    given = (
        {f"threshold.{key}": value for key, value in setting.items() if value is not None}
        if isinstance(setting, dict)
        else {"threshold": setting}
    )
    typed = " ".join(f"{key}={value}" for key, value in given.items())
    if len(given) > 1 and not all(key.endswith("_cost") for key in given):
        raise UserError(f"One threshold cannot meet {typed} at once. Keep a recall, a precision, or the costs.")
    if given and config["task"] != "auto" and (task := config["head"]["task"]) != "binary":
        raise UserError(f"{typed} decides between two classes, and this task is {task}. Leave it out.")
    unvalidated = config["folds"] == 1 and config["dataset"].get("val_size") == 0
    if given and unvalidated and not isinstance(setting, float):
        raise UserError(f"{typed} is met on validation rows, and there are none. Raise dataset.val_size, or folds.")
