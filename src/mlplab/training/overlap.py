"""Which of a new run's rows the run of `init_from` has trained on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mlplab.config.checks import load_config
from mlplab.config.schema import Config
from mlplab.data.base import DataModule, Rows
from mlplab.data.table.repeats import row_hashes
from mlplab.errors import UserError
from mlplab.runs.folder import RunFolder
from mlplab.training.datamodules import stored_datamodule

MAX_ANCESTORS = 20


@dataclass(frozen=True)
class Overlap:
    seen: np.ndarray | None  # the rows that an earlier run was fitted on; None if its rows are no longer at hand
    warning: str | None  # of held-out scores that this flatters


def find_overlap(config: Config, data: DataModule) -> Overlap:
    if (earlier := _earlier_data(config)) is None:
        warning = (
            "The rows of the run that this one starts from are no longer at hand, so the held-out rows could have been "
            "among its training rows. If they were, the scores are too good and any intervals too narrow."
        )
        return Overlap(None, warning)
    seen, splits, same_folds = np.zeros(len(data.rows.inputs), dtype=bool), data.splits(config.folds), True
    for other, folds in earlier:
        fitted = np.delete(np.arange(len(other.rows.inputs)), other.test_rows)
        if same_rows := _same_rows(other.rows, data.rows):
            seen[fitted] = True
        else:
            seen |= np.isin(_hashes(data.rows), _hashes(other.rows)[fitted])
        same_folds &= same_rows and [own.val.tolist() for own in other.splits(folds)] == [
            own.val.tolist() for own in splits
        ]
    were = "were training rows of the run that this one starts from, or equal one"
    if tested := int(seen[data.test_rows].sum()):
        cure = "Test on newer rows with dataset.test_path."
        return Overlap(
            seen, f"{tested:,} of the {len(data.test_rows):,} test rows {were}, so the scores are too good. {cure}"
        )
    if not same_folds and (validated := sum(int(seen[split.val].sum()) for split in splits)):
        return Overlap(
            seen, f"{validated:,} validation rows {were}, so their scores are too good and any intervals too narrow."
        )
    return Overlap(seen, None)


def _earlier_data(config: Config) -> list[tuple[DataModule, int]] | None:
    """Load the data and the number of folds of each earlier run that had this kind of dataset."""
    found, kind = list[tuple[DataModule, int]](), config.dataset.import_path
    for _ in range(MAX_ANCESTORS):
        if config.init_from is None:
            return found
        try:
            config = load_config(folder := RunFolder(Path(config.init_from)))
            if config.dataset.import_path == kind:
                found.append((data := stored_datamodule(config, folder), config.folds))
                if data.rows.digest != folder.read_result().data_hash:
                    return None
        except UserError:
            return None
    return None


def _same_rows(one: Rows, other: Rows) -> bool:
    pairs = ((one.inputs, other.inputs), (one.targets, other.targets))
    return all(np.array_equal(mine, theirs, equal_nan=True) for mine, theirs in pairs)


def _hashes(rows: Rows) -> np.ndarray:
    return row_hashes(rows.inputs.numpy()) ^ (row_hashes(rows.targets.numpy()) >> np.uint64(1))
