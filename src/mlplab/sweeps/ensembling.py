"""`search.ensemble=true`: the best trials' networks as one model, weighed on their validation rows."""

from collections.abc import Sequence
from dataclasses import replace

from mlplab.config.checks import load_config
from mlplab.config.schema import Config
from mlplab.data.base import DataModule
from mlplab.data.folds import Fold
from mlplab.runs.folder import RunFolder
from mlplab.runs.own_code import locate
from mlplab.runs.result import RunResult
from mlplab.runs.saved_model import load_model
from mlplab.sweeps.planning import key_without
from mlplab.training.build import build_metrics, loss_for
from mlplab.training.datamodules import stored_datamodule
from mlplab.training.evaluation import BestModel
from mlplab.training.finishing import finish_model
from mlplab.training.network_weights import candidates_of, weigh
from mlplab.training.parts import section_of

MAX_TRIALS = 20


def save_ensemble(trials: Sequence[RunFolder], folder: RunFolder) -> RunResult:
    """Write the run folder of an ensemble. It draws on the trials, best first, that share the best one's features."""
    config = load_config(trials[0])
    data = stored_datamodule(config, trials[0])
    alike = [trial for trial in trials if _features_key(load_config(trial)) == _features_key(config)][:MAX_TRIALS]
    models = {trial.path.name: _best_model(trial, config, data) for trial in alike}
    candidates = [each for name, model in models.items() for each in candidates_of(model, f"trial {name}")]
    result = replace(trials[0].read_result(), train_seconds=sum(trial.read_result().train_seconds for trial in alike))
    best, result.networks = weigh(models[trials[0].path.name], candidates)
    network, settings = best.blueprint.network, config.to_dict()
    settings["model"] = section_of(network)
    settings["groups"]["model"] = "ensemble"
    with folder.locked():
        folder.report.unlink(missing_ok=True)
        folder.write_settings(settings)
        finish_model(best, config, data, folder, result)
        folder.write_result(result)
    return result


def _features_key(config: Config) -> object:
    return (
        key_without(config.dataset, "batch_size"),
        config.folds,
        config.head,
        config.loss.import_path,
        config.loss.arguments.get("quantiles"),
        config.model.import_path,
    )


def _best_model(trial: RunFolder, config: Config, data: DataModule) -> BestModel:
    model = load_model(trial.model, [locate(config.head.import_path, "head._target_"), data.preprocessor().make]).model
    pairs = zip(model.members, data.splits(config.folds), strict=True)
    folds = [Fold(data.rows, split, data.test_rows, member.preprocessor, member.head) for member, split in pairs]
    losses = [loss_for(config, fold).eval() for fold in folds]
    return BestModel(model.blueprint, list(model.members), losses, folds, build_metrics(config))
