"""`report.html`: what a run has learned, and what is wrong with it."""

from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from mlplab.analysis.drawing import house_style
from mlplab.analysis.events import read_curves, write_figures
from mlplab.analysis.findings import exploded, findings
from mlplab.analysis.importance import importance
from mlplab.analysis.layers import probe
from mlplab.analysis.page import Block, Listing, Picture, Section, write_html
from mlplab.analysis.sections import classes, data, inputs, mistakes, regions, regression, result, training
from mlplab.analysis.trained_run import TrainedRun
from mlplab.analysis.wording import effort
from mlplab.config.checks import load_config
from mlplab.config.schema import Config
from mlplab.data.base import DataModule
from mlplab.errors import UserError
from mlplab.plurals import counted
from mlplab.runs.folder import RunFolder

HEALTHY = (
    "Nothing calls for a change. The checks look for overfitting, underfitting, a run cut short, dead units, "
    "vanishing or exploding gradients, and a column that gives the target away."
)


def write_report(folder: RunFolder, loaded: DataModule | None = None, full: bool = False) -> list[Section]:
    """Without the `loaded` data, it is read again as the run's config says."""
    config, result = load_config(folder), folder.read_result()
    if result.status not in ("finished", "diverged"):
        raise UserError(
            f"The run in {folder.path} is {result.status}, with no model to report on. Finish it: resume=RUN"
        )
    # The libraries' pools of threads would fight over the cores, for work that is too small to gain from them.
    with house_style(), torch.no_grad(), threadpool_limits(None if full else 1):
        if result.status == "finished":
            subtitle, sections = effort(result), _sections(TrainedRun.of(folder, loaded), full)
        else:
            subtitle = "Training diverged, so there is no model."
            finding = exploded(config, f"The loss blew up within {counted(result.epochs, 'epoch')}.")
            sections = [Section("Findings", [finding]), Section("Training", training.curves(read_curves(folder), ()))]
    settings = Listing(folder.config_file.read_text(encoding="utf-8"), folded_under="config.yaml")
    write_html(folder.report, _title(config), subtitle, [*sections, Section("Settings", [settings])])
    if config.trainer.logger and config.logger.get("tensorboard"):
        pictures = [block for section in sections for block in section.blocks if isinstance(block, Picture)]
        write_figures(folder, pictures, result.epochs)
    return sections


def _title(config: Config) -> str:
    path, groups = config.dataset.arguments.get("path"), config.groups
    return f"{Path(path).name if path else groups.get('experiment') or groups.get('dataset')}: {config.task}"


def _sections(run: TrainedRun, full: bool) -> list[Section]:
    layers, important = probe(run.model.members[0].network, run.loss, *run.batch), importance(run)
    found: list[Block] = [*findings(run, layers, important.ranking)] or [HEALTHY]
    sections = [
        Section("Result", result.result(run)),
        Section("Findings", found),
        Section("Training", training.curves(run.curves, run.result.best_epochs)),
    ]
    if run.schema.classes:
        sections += [
            Section("Classes", classes.classes(run)),
            Section("Threshold", classes.threshold(run)),
            Section("Decision regions", regions.regions(run)),
        ]
    else:
        sections += [
            Section("Predictions", regression.predictions(run)),
            Section("Expression", regression.expression(run)),
        ]
    sections += [
        Section("Mistakes", mistakes.mistakes(run, important.ranking)),
        Section("Importance", inputs.reliance(run, important)),
    ]
    if full:
        from mlplab.analysis.sections import studies

        sections += [Section("Noise", studies.noise(run)), Section("Other models", studies.other_models(run))]
    return [
        *sections,
        Section("Data", data.data(run, important.ranking)),
        Section("Network", training.network(run, layers)),
    ]
