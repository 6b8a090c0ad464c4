"""Findings that follow from a run's scores alone, and so need no report. No override here rests on the test rows."""

import shlex

from mlplab.analysis.page import Finding
from mlplab.analysis.wording import held_out_name, number
from mlplab.config.schema import Config
from mlplab.data.table.datamodule import WITHOUT_REPEATS
from mlplab.nn.regression_losses import trained_levels
from mlplab.runs.result import RunResult
from mlplab.tables.names import listed
from mlplab.training.evaluation import CONSTANT

WORSE_THAN_CONSTANT = "Worse than a constant"
MISSED_CLASS = "A rare class is missed"
USEFUL_AUROC = 0.6
GOOD_R2 = 0.2


def alarms(result: RunResult, config: Config) -> list[Finding]:
    found = [
        Finding("Held-out rows may not be new", result.overlap) if result.overlap else None,
        None if aims_off_centre(config) or result.is_backtest else _negative_r2(result),
        _worse_than_class_shares(result, config),
        _worse_than_baseline(result, config),
        _missed_class(result, config),
    ]
    return [finding for finding in found if finding]


def weights_classes(config: Config) -> bool:
    """Tell whether the loss gives up good probabilities on purpose."""
    return any(config.loss.arguments.get(key) for key in ("class_weights", "positive_weight", "gamma"))


def aims_off_centre(config: Config) -> bool:
    """Tell whether the prediction is a quantile other than the median, which has a large error on purpose."""
    levels = config.loss.arguments.get("quantiles", [0.5]) if config.loss.is_from("mlplab") else [0.5]
    return 0.5 not in trained_levels(levels)


def _negative_r2(result: RunResult) -> Finding | None:
    val, test = result.reliable("val"), result.reliable("test")
    if (r2 := (test or val).get("r2", 0)) >= 0:
        return None
    name = held_out_name(result)
    evidence = (
        f"R2 is {number(r2)} on the {'test' if test else name} rows, where always predicting their mean scores 0."
    )
    if val.get("r2", 0) > GOOD_R2:
        evidence += f" It is {number(val['r2'])} on the {name} rows, so look for what sets the test rows apart."
    return Finding(WORSE_THAN_CONSTANT, evidence)


def _worse_than_class_shares(result: RunResult, config: Config) -> Finding | None:
    test = result.reliable("test")
    auroc = (test or result.reliable("val")).get("auroc", 1)
    constant = result.references.get(CONSTANT, {})
    if "log_loss" in test and "log_loss" in constant:
        gives_up_accuracy = weights_classes(config) or result.threshold.get("aim", "default") != "default"
        less_accurate = test.get("accuracy", 0) < constant.get("accuracy", 0) and not gives_up_accuracy
        if auroc < USEFUL_AUROC or less_accurate:
            return Finding(
                WORSE_THAN_CONSTANT,
                f"Log loss is {number(test['log_loss'])} on the test rows, where always predicting the classes' "
                f"overall shares scores {number(constant['log_loss'])}.",
            )
    if auroc < 0.5:
        rows = "test" if test else held_out_name(result)
        return Finding(
            WORSE_THAN_CONSTANT, f"AUROC is {number(auroc)} on the {rows} rows, where a constant scores 0.5."
        )
    return None


def _worse_than_baseline(result: RunResult, config: Config) -> Finding | None:
    test = result.reliable("test")
    for name, baseline in result.references.items():
        shared = [score for score in (config.metrics.monitor, *baseline) if score in test and score in baseline]
        if name in (WITHOUT_REPEATS, CONSTANT) or not shared:
            continue
        ours, theirs = test[shared[0]], baseline[shared[0]]
        if ours > theirs if shared[0] in config.metrics.lower_is_better else ours < theirs:
            evidence = f'Test {shared[0]} is {number(ours)}, where "{name}" scores {number(theirs)}.'
            return Finding("Worse than its baseline", evidence)
    return None


def _missed_class(result: RunResult, config: Config) -> Finding | None:
    if result.missed_classes:
        counts = (f'{own["found"]:,} of the {own["rows"]:,} of "{name}"' for name, own in result.missed_classes.items())
        evidence = f"In the {held_out_name(result)} rows the model finds {listed(counts, 3)}."
        return Finding(MISSED_CLASS, evidence, _finding_more(result, config))
    if result.threshold and result.reliable("test").get("recall") == 0:
        return Finding(
            MISSED_CLASS,
            f'In the test rows the model finds no "{result.threshold["positive"]}". '
            "threshold= sets the probability from which it is predicted.",
        )
    return None


def _finding_more(result: RunResult, config: Config) -> tuple[str, ...]:
    if result.threshold:
        (rare,) = result.missed_classes
        if rare != result.threshold["positive"]:
            return shlex.quote(f"dataset.positive={rare}"), "threshold=f1"
        return ("threshold.recall=0.5",) if config.threshold == "f1" else ("threshold=f1",)
    if weights_classes(config):
        return ()
    if config.head.task == "multilabel":
        return "loss=bce", "loss.positive_weight=balanced"
    return "loss=cross_entropy", "loss.class_weights=balanced"
