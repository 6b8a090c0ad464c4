"""`report.html`: what a run has learned, and what is wrong with it."""

import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from mlplab.analysis.alarms import alarms
from mlplab.analysis.drawing import plot_style
from mlplab.analysis.events import read_curves, write_figures
from mlplab.analysis.findings import exploded, findings
from mlplab.analysis.importance import importance
from mlplab.analysis.layers import probe
from mlplab.analysis.page import Block, Listing, PageSection, Picture, write_html
from mlplab.analysis.sections import (
    classes,
    coverage,
    data,
    ensemble,
    forecasts,
    inputs,
    mistakes,
    regions,
    regression,
    scores,
    training,
)
from mlplab.analysis.trained_run import TrainedRun
from mlplab.analysis.wording import training_summary
from mlplab.config.checks import load_config
from mlplab.config.schema import Config
from mlplab.data.base import DataModule
from mlplab.errors import UserError, first_line
from mlplab.nn.network_ensemble import leading
from mlplab.plurals import counted
from mlplab.runs.folder import RunFolder
from mlplab.training.data_files import find_data_files

HEALTHY = (
    "Nothing calls for a change. The checks look for a model that does not beat a constant or its baseline, a rare "
    "class that is missed, overfitting, underfitting, a run cut short, dead units, vanishing or exploding gradients, "
    "and a column that gives the target away."
)
FILE_OPTIONS = {"dataset.path": "--data FILE", "dataset.test_path": "--test-data FILE"}


def write_report(
    folder: RunFolder,
    loaded: DataModule | None = None,
    full: bool = False,
    files: Mapping[str, str] | None = None,
    say: Callable[[str], object] = lambda text: None,
) -> list[PageSection]:
    """Write the report and return its sections. Unless `loaded` is given, the data is read again.

    `files` names data files that have moved, by their keys in the config.
    """
    result = folder.read_result()
    if result.error and not folder.holds_run():
        raise UserError(f"The job in {folder.path} never started, so it has no report: {first_line(result.error)}")
    if result.status not in ("finished", "diverged"):
        raise UserError(
            f"The run in {folder.path} has the status {result.status}, and no model to report on. "
            f"Finish it: resume={shlex.quote(str(folder.path))}"
        )
    config = load_config(folder)
    if result.status == "finished" and not loaded:
        config = find_data_files(config, folder, files or {}, FILE_OPTIONS, say)
    # The libraries' thread pools would compete for the cores, on work too small to gain from them.
    with plot_style(), torch.no_grad(), threadpool_limits(None if full else 1):
        if result.status == "finished":
            run, subtitle = TrainedRun.of(folder, loaded, config), training_summary(result)
            sections = _forecaster_sections(run, folder, full) if run.schema.is_forecast else _sections(run, full)
        else:
            subtitle = "Training diverged, so there is no model."
            finding = exploded(config, f"The loss blew up within {counted(result.epochs, 'epoch')}.")
            curves = training.curves(read_curves(folder), ())
            sections = [PageSection("Findings", [finding]), PageSection("Training", curves)]
    settings = Listing(folder.config_file.read_text(encoding="utf-8"), folded_under="config.yaml")
    write_html(folder.report, _title(config), subtitle, [*sections, PageSection("Settings", [settings])])
    if config.trainer.logger and config.logger.get("tensorboard"):
        pictures = [block for section in sections for block in section.blocks if isinstance(block, Picture)]
        write_figures(folder, pictures, result.epochs)
    return sections


def _title(config: Config) -> str:
    path, groups = config.dataset.arguments.get("path"), config.groups
    task = "forecast" if groups.get("head") == "forecast" else config.task
    return f"{Path(path).name if path else groups.get('experiment') or groups.get('dataset')}: {task}"


def _forecaster_sections(run: TrainedRun, folder: RunFolder, full: bool) -> list[PageSection]:
    found: list[Block] = [*alarms(run.result, run.config)]
    healthy = ["Nothing calls for a change: the backtest beats the naive forecasts."] if run.result.test else []
    return [
        PageSection("Result", scores.backtest(run)),
        PageSection("Findings", found or healthy),
        *forecasts.forecast_sections(run, folder),
        PageSection("Training", training.curves(run.curves, ())),
        PageSection("Other models", ["The studies of --full are for tables and images."] if full else []),
    ]


def _sections(run: TrainedRun, full: bool) -> list[PageSection]:
    layers, importances = probe(leading(run.model.members[0].network), run.loss, *run.batch), importance(run)
    found: list[Block] = [*alarms(run.result, run.config), *findings(run, layers, importances.ranking)] or [HEALTHY]
    sections = [
        PageSection("Result", scores.scores(run)),
        PageSection("Findings", found),
        PageSection("Training", training.curves(run.curves, run.result.best_epochs)),
    ]
    if run.schema.classes:
        sections += [
            PageSection("Classes", classes.classes(run)),
            PageSection("Threshold", classes.threshold(run)),
            PageSection("Decision regions", regions.regions(run)),
        ]
    else:
        sections += [
            PageSection("Predictions", regression.predictions(run)),
            PageSection("Intervals", coverage.coverage(run)),
            PageSection("Expression", regression.expression(run)),
        ]
    sections += [
        PageSection("Mistakes", mistakes.mistakes(run, importances.ranking)),
        PageSection("Importance", inputs.importance(run, importances)),
    ]
    if full:
        from mlplab.analysis.sections import studies

        sections += [PageSection("Noise", studies.noise(run)), PageSection("Other models", studies.other_models(run))]
    return [
        *sections,
        PageSection("Data", data.data(run, importances.ranking)),
        PageSection("Ensemble", ensemble.ensemble(run)),
        PageSection("Network", training.network(run, layers)),
    ]
