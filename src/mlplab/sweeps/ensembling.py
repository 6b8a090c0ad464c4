"""`search.ensemble=true`: the best trials' networks as one model, weighed on their validation rows."""

from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from mlplab.config.checks import load_config
from mlplab.config.schema import Config
from mlplab.data.base import DataModule
from mlplab.data.folds import Fold
from mlplab.runs.folder import RunFolder
from mlplab.runs.own_code import locate
from mlplab.runs.result import RunResult
from mlplab.runs.saved_model import load_model, save_model
from mlplab.sweeps.planning import key_without
from mlplab.training.build import build_datamodule, build_metrics
from mlplab.training.ensemble import prepare_loss
from mlplab.training.evaluation import BestModel, calibrate, evaluate
from mlplab.training.parts import build
from mlplab.training.weighting import candidates_of, weigh

MAX_TRIALS = 20


def save_ensemble(trials: Sequence[RunFolder], folder: RunFolder) -> RunResult:
    """Write the run folder of an ensemble. It draws on the trials, best first, that share the best one's features."""
    config = load_config(trials[0])
    data = build_datamodule(config.dataset)
    alike = [trial for trial in trials if _features_key(load_config(trial)) == _features_key(config)][:MAX_TRIALS]
    models = {trial.path.name: _best_model(trial, config, data) for trial in alike}
    candidates = [each for name, model in models.items() for each in candidates_of(model, f"trial {name}")]
    result = replace(trials[0].read_result(), train_seconds=sum(trial.read_result().train_seconds for trial in alike))
    best, result.networks = weigh(models[trials[0].path.name], candidates)
    result.temperature, result.threshold = calibrate(best, config)
    evaluate(best, data, result)
    network, settings = best.blueprint.network, config.to_dict()
    settings["model"] = {"_target_": f"{network.make.__module__}.{network.make.__name__}", **network.settings}
    settings["groups"]["model"] = "ensemble"
    with folder.locked():
        folder.report.unlink(missing_ok=True)
        folder.write_settings(settings)
        save_model(folder.model, best.model, best.metrics)
        folder.write_result(result)
    return result


def _features_key(config: Config) -> object:
    return key_without(config.dataset, "batch_size"), config.folds, config.head, config.model.import_path


def _best_model(trial: RunFolder, config: Config, data: DataModule) -> BestModel:
    model = load_model(trial.model, [locate(config.head.import_path, "head._target_"), data.preprocessor().make]).model
    pairs = zip(model.members, data.splits(config.folds), strict=True)
    folds = [Fold(data.rows, split, data.test_rows, member.preprocessor, member.head) for member, split in pairs]
    losses: list[nn.Module] = [build(config.loss, "loss", outputs=model.head.outputs).eval() for _ in folds]
    for loss, fold in zip(losses, folds, strict=True):
        prepare_loss(loss, fold)
    return BestModel(model.blueprint, list(model.members), losses, folds, build_metrics(config))
