"""Which of a new run's rows the run of `init_from` has trained on."""

from functools import lru_cache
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


def seen_rows(config: Config, data: DataModule) -> np.ndarray | None:
    """Mark the rows that the earlier run, or one before it, was fitted on. None if its rows are no longer at hand."""
    if (earlier := _earlier_data(config.init_from, config.dataset.import_path, data)) is None:
        return None
    seen = np.zeros(len(data.rows.inputs), dtype=bool)
    for other, _ in earlier:
        fitted = np.delete(np.arange(len(other.rows.inputs)), other.test_rows)
        if _same_rows(other.rows, data.rows):
            seen[fitted] = True
        else:
            seen |= np.isin(_hashes(data.rows), _hashes(other.rows)[fitted])
    return seen


def describe_overlap(config: Config, data: DataModule) -> str | None:
    """Say which held-out scores are flattered, if any."""
    if (seen := seen_rows(config, data)) is None:
        return (
            "The rows of the run that this one starts from are no longer at hand, so the test rows could have been "
            "among its training rows. If they were, the scores are too good and any intervals too narrow."
        )
    tested, splits = int(seen[data.test_rows].sum()), data.splits(config.folds)
    if tested:
        return (
            f"{tested:,} of the {len(data.test_rows):,} test rows were training rows of the run that this one starts "
            "from, or equal one, so the scores are too good. Test on newer rows with dataset.test_path."
        )
    alike = all(
        _same_rows(other.rows, data.rows)
        and [own.val.tolist() for own in other.splits(folds)] == [own.val.tolist() for own in splits]
        for other, folds in _earlier_data(config.init_from, config.dataset.import_path, data) or ()
    )
    if not alike and (validated := sum(int(seen[split.val].sum()) for split in splits)):
        return (
            f"{validated:,} validation rows were training rows of the run that this one starts from, or equal one, so "
            "the validation scores are too good and any intervals too narrow."
        )
    return None


@lru_cache(maxsize=1)
def _earlier_data(run: str | None, kind: str, _: DataModule) -> list[tuple[DataModule, int]] | None:
    """Load the data and the number of folds of each earlier run that had this kind of dataset."""
    found: list[tuple[DataModule, int]] = []
    for _generation in range(MAX_ANCESTORS):
        if run is None:
            return found
        try:
            config = load_config(folder := RunFolder(Path(run)))
            if config.dataset.import_path == kind:
                found.append((data := stored_datamodule(config, folder), config.folds))
                if data.rows.digest != folder.read_result().data_hash:
                    return None
        except UserError:
            return None
        run = config.init_from
    return None


def _same_rows(one: Rows, other: Rows) -> bool:
    pairs = ((one.inputs, other.inputs), (one.targets, other.targets))
    return all(np.array_equal(mine, theirs, equal_nan=True) for mine, theirs in pairs)


def _hashes(rows: Rows) -> np.ndarray:
    return row_hashes(rows.inputs.numpy()) ^ (row_hashes(rows.targets.numpy()) >> np.uint64(1))
