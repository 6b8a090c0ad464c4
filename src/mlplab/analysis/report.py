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
from mlplab.analysis.study import Study
from mlplab.analysis.wording import effort
from mlplab.data.base import DataModule
from mlplab.errors import UserError
from mlplab.plurals import counted
from mlplab.runs.folder import Config, RunFolder

HEALTHY = (
    "Nothing calls for a change. The checks look for overfitting, underfitting, a run cut short, dead units, "
    "vanishing or exploding gradients, and a column that gives the target away."
)


def write_report(folder: RunFolder, loaded: DataModule | None = None, full: bool = False) -> list[Section]:
    """Without the `loaded` data, it is read again as the run's config says."""
    config, record = folder.read_config(), folder.read_record()
    if record.status not in ("finished", "diverged"):
        raise UserError(
            f"The run in {folder.path} is {record.status}, with no model to report on. Finish it: resume=RUN"
        )
    # The libraries' pools of threads would fight over the cores, for work that is too small to gain from them.
    with house_style(), torch.no_grad(), threadpool_limits(None if full else 1):
        if record.status == "finished":
            subtitle, sections = effort(record), _sections(Study.of(folder, loaded), full)
        else:
            subtitle = "Training diverged, so there is no model."
            finding = exploded(config, f"The loss blew up within {counted(record.epochs, 'epoch')}.")
            sections = [Section("Findings", [finding]), Section("Training", training.curves(read_curves(folder), ()))]
    settings = Listing(folder.config_file.read_text(encoding="utf-8"), folded_under="config.yaml")
    write_html(folder.report, _title(config), subtitle, [*sections, Section("Settings", [settings])])
    if config["trainer"].get("logger", True):
        pictures = [block for section in sections for block in section.blocks if isinstance(block, Picture)]
        write_figures(folder, pictures, record.epochs)
    return sections


def _title(config: Config) -> str:
    path, groups = config["dataset"].get("path"), config["groups"]
    return f"{Path(path).name if path else groups.get('experiment') or groups.get('dataset')}: {config['task']}"


def _sections(study: Study, full: bool) -> list[Section]:
    layers, important = probe(study.model.members[0].network, study.loss, *study.batch), importance(study)
    found: list[Block] = [*findings(study, layers, important.ranking)] or [HEALTHY]
    sections = [
        Section("Result", result.result(study)),
        Section("Findings", found),
        Section("Training", training.curves(study.curves, study.record.best_epochs)),
    ]
    if study.schema.classes:
        sections += [
            Section("Classes", classes.classes(study)),
            Section("Threshold", classes.threshold(study)),
            Section("Decision regions", regions.regions(study)),
        ]
    else:
        sections += [
            Section("Predictions", regression.predictions(study)),
            Section("Expression", regression.expression(study)),
        ]
    sections += [
        Section("Mistakes", mistakes.mistakes(study, important.ranking)),
        Section("Importance", inputs.reliance(study, important)),
    ]
    if full:
        from mlplab.analysis.sections import studies

        sections += [Section("Noise", studies.noise(study)), Section("Other models", studies.other_models(study))]
    return [
        *sections,
        Section("Data", data.data(study, important.ranking)),
        Section("Network", training.network(study, layers)),
    ]
