"""scikit-learn estimators over the training that `dataset=table` runs."""

import numbers
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, cast, get_args

import numpy as np
import polars as pl
import torch
from scipy.sparse import csr_matrix, issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from mlplab.api import library_call
from mlplab.config.arguments import hydra_overrides
from mlplab.config.composing import CommandLine
from mlplab.config.schema import DatasetConfig
from mlplab.data.arrays import as_weights
from mlplab.data.base import DataModule
from mlplab.data.table.datamodule import Table
from mlplab.errors import UserError, suggest
from mlplab.inference.drift import Drift
from mlplab.inference.frames import as_series, is_pandas, like_rows, named_frame
from mlplab.inference.predictor import load
from mlplab.runs.folder import RunFolder
from mlplab.runs.saved_model import save_model
from mlplab.tables.description import left_out
from mlplab.tables.ids import INDEX_NAME
from mlplab.tables.kinds import are_compact_dates
from mlplab.tables.names import distinct_names, find_column
from mlplab.tables.schema import Kind, Schema
from mlplab.tables.terms import packed_rows
from mlplab.training.build import infer_config
from mlplab.training.job import Job
from mlplab.training.parts import blamed_on, refuse_unknown
from mlplab.training.predictions import read_predictions
from mlplab.training.train import train

# Every row is for fitting, and the run folder lasts only until its model is loaded.
BASE = ("dataset=table", "dataset.test_size=0")
QUIET = ("++trainer.logger=false", "++trainer.enable_checkpointing=false", "++trainer.enable_progress_bar=false")
MAX_DENSE, DENSE_OF_WIDE, TERMS = 500, 64, "sparse entries"
_command_line = CommandLine()  # its copies share the cache of composed configs


class InMemoryTable(Table):
    """A table from a data frame. Its columns have the given `kinds`, unless the settings override them."""

    def __init__(self, frame: pl.DataFrame, kinds: dict[str, Kind], typed: bool, **settings: Any) -> None:
        super().__init__(**settings)
        self.frame = frame
        chosen = self.choices.kinds
        roles = (self.choices.group, self.choices.weight, self.choices.exposure)
        named = [*filter(None, roles), *(name for names in chosen.values() for name in names)]
        overridden = {find_column(name, frame.columns, "overrides") for name in named}
        kinds = {name: kind for name, kind in kinds.items() if name not in overridden}
        merged = {kind: (*chosen.get(kind, ()), *(n for n in kinds if kinds[n] == kind)) for kind in get_args(Kind)}
        self.choices = replace(self.choices, kinds=merged, typed=typed)

    def read(self) -> pl.DataFrame:
        return self.frame


class _Estimator(BaseEstimator):
    """The base of both estimators. A setting left at None follows the table recipe; `overrides` sets any other."""

    _columns: list[str]

    def __init__(
        self,
        hidden: int | Sequence[int] | None = None,
        *,
        max_epochs: int | None = None,
        folds: int | None = None,
        budget: float | None = None,
        lr: float | None = None,
        batch_size: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        warm_start: bool = False,
        overrides: Sequence[str] = (),
    ) -> None:
        self.hidden = hidden
        self.max_epochs = max_epochs
        self.folds = folds
        self.budget = budget
        self.lr = lr
        self.batch_size = batch_size
        self.random_state = random_state
        self.warm_start = warm_start
        self.overrides = overrides

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _inputs(self, X: Any, reset: bool) -> pl.DataFrame:
        if issparse(X) or (not reset and TERMS in self._columns):
            frame: pl.DataFrame | None = self._sparse_inputs(X, reset)
        elif isinstance(X, pl.DataFrame) or (is_pandas(X) and X.ndim == 2):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = named_frame(X if isinstance(X, pl.DataFrame) else X.rename(columns=str))
        else:
            if isinstance(X, list) and np.asarray(X).dtype.kind == "U":
                X = np.asarray(X, dtype=object)  # or NumPy would turn its numbers into strings
            array = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
            frame = pl.DataFrame({f"x{at}": as_series(cells) for at, cells in enumerate(array.T)})
        assert frame is not None
        if reset:
            self._columns = frame.columns
        frame.columns = self._columns
        return frame

    def _sparse_inputs(self, X: Any, reset: bool) -> pl.DataFrame:
        """Make columns of a sparse matrix. Of a wide one, only the fullest; a last one then lists all its entries."""
        matrix = csr_matrix(validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"))
        if not (matrix.shape[1] > MAX_DENSE if reset else TERMS in self._columns):
            return pl.DataFrame({f"x{at}": cells for at, cells in enumerate(matrix.toarray().T)})
        if reset:
            self._fullest = np.sort(np.argsort(-matrix.getnnz(0), kind="stable")[:DENSE_OF_WIDE])
            largest = np.nan_to_num(abs(matrix).max(0).toarray()[0].astype(float))
            self._scales = 1 / np.where(largest > 0, largest, 1)
        dense = {f"x{at}": cells for at, cells in zip(self._fullest, matrix[:, self._fullest].toarray().T, strict=True)}
        return pl.DataFrame({**dense, TERMS: packed_rows(matrix.multiply(self._scales))})

    def _train(self, X: Any, targets: np.ndarray, task: str, weights: Any, labels: Sequence[str] = ()) -> None:
        """Train on the rows. Classes come as positions in `labels`, since Python's labels can be anything."""
        inputs = self._inputs(X, reset=not self._goes_on)
        check_consistent_length(inputs, targets)
        if len(targets) < 2:
            raise ValueError(f"Training needs more rows than n_samples = {len(targets)}.")
        columns = targets.reshape(len(targets), -1).T
        *names, weight = distinct_names([*inputs.columns, *["y"] * len(columns), "sample_weight"])[inputs.width :]
        frame = inputs.with_columns(map(pl.Series, names, columns))
        if weights is not None:
            with _value_errors():
                frame = frame.with_columns(pl.Series(weight, as_weights(weights, len(targets))))
        kinds = _typed_kinds(inputs, getattr(X, "dtypes", inputs.dtypes))
        typed = hasattr(X, "dtypes") and any(dtype != pl.String for dtype in inputs.dtypes)

        def build(dataset: DatasetConfig, earlier: Schema | None) -> DataModule:
            arguments: dict[str, Any] = {"frame": frame, "kinds": kinds, "typed": typed, "target": names}
            arguments |= {} if weights is None else {"weight": weight}
            if labels and (positive := dataset.arguments.get("positive")) is not None:
                if str(positive) not in labels:
                    raise UserError(f"dataset.positive={positive} is not a class. {suggest(str(positive), labels)}")
                arguments["positive"] = str(labels.index(str(positive)))
            refuse_unknown(InMemoryTable, dataset.arguments, "dataset")
            with blamed_on("dataset"):
                data = InMemoryTable(**dataset.arguments | arguments)
            data.earlier_schema = earlier
            return data

        with _value_errors(), library_call(), tempfile.TemporaryDirectory() as folder:
            overrides = [*self._starting_point(Path(folder, "earlier")), *self._overrides()]
            command_line = replace(_command_line, overrides=tuple(hydra_overrides(overrides)))
            command_line = command_line.with_defaults([*BASE, f"task={task}", *QUIET])
            config, data = infer_config(command_line.compose(), command_line, build)
            (result,) = train([Job(config, RunFolder(Path(folder)), data=data)])
            if result.error:
                raise UserError(result.error)
            self.predictor_ = load(folder)
            self.held_out_predictions_ = read_predictions(RunFolder(Path(folder)))
        self.n_iter_, self.validation_scores_ = result.epochs, result.val
        if result.overlap:
            overlap = (
                "If an earlier fit saw some of these rows, validation scores are too good and intervals too narrow."
            )
            warnings.warn(overlap, UserWarning, stacklevel=3)
        unused = cast(Table, data).rows.labelled.unused
        if reasons := left_out(
            column for column in unused if column.kind not in ("dropped", "group", "weight", "exposure", "earlier")
        ):
            cure = 'To use one, add overrides=["dataset.categories=NAME"], or dataset.numbers.'
            warnings.warn(f"These columns are left out: {'; '.join(reasons)}. {cure}", UserWarning, stacklevel=3)

    @property
    def _goes_on(self) -> bool:
        return bool(self.warm_start) and hasattr(self, "predictor_")

    def _starting_point(self, folder: Path) -> list[str]:
        if not self._goes_on:
            return []
        save_model(folder, self.predictor_.model, {})
        return [f"init_from={folder}"]

    def _overrides(self) -> list[str]:
        seed = self.random_state
        settings = {
            "model.hidden": None if self.hidden is None else np.asarray(self.hidden).tolist(),
            "trainer.max_epochs": self.max_epochs,
            "folds": self.folds,
            "budget": self.budget,
            "optimizer.lr": self.lr,
            "dataset.batch_size": self.batch_size,
            "seed": seed if isinstance(seed, numbers.Integral) else check_random_state(seed).randint(2**31 - 1),
        }
        if isinstance(self.overrides, str):
            raise ValueError(f"overrides takes a list, such as [{self.overrides!r}].")
        return [*(f"{key}={value}" for key, value in settings.items() if value is not None), *self.overrides]

    def _values(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "predictor_")
        with _value_errors():
            return np.concatenate([batch.values for batch in self.predictor_.batches(self._inputs(X, reset=False))])

    def _decisions(self, X: Any) -> np.ndarray:
        values = torch.from_numpy(self._values(X))
        return self.predictor_.model.head.decide(values).numpy()

    def _answers(self, X: Any, **asked: Any) -> pl.DataFrame:
        check_is_fitted(self, "predictor_")
        with _value_errors():
            return self.predictor_.predict(self._inputs(X, reset=False), **asked)

    def explain(self, X: Any) -> Any:
        """Return each row's `baseline` and each column's effect, which add up to its prediction or its log-odds."""
        return like_rows(self._answers(X, explain=True).select("^(baseline|effect).*$"), X)

    def drift(self, X: Any) -> Drift:
        """Name the columns that have moved since `fit`."""
        check_is_fitted(self, "predictor_")
        with _value_errors():
            return self.predictor_.drift(self._inputs(X, reset=False))


class MLPClassifier(ClassifierMixin, _Estimator):
    """A binary, multiclass or multilabel (0/1 matrix) classifier. Inputs may hold text, dates and blanks."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = _checked_target(y, dtype=None)
        check_classification_targets(y)
        if type_of_target(y) == "multilabel-indicator":
            self._indicator = y.dtype
            self.classes_ = np.arange(y.shape[1])
            self._train(X, (y > 0).astype(int), "multilabel", sample_weight)
            return self
        self._indicator = None
        y = column_or_1d(y, warn=True)
        if not self._goes_on:
            self.classes_ = np.unique(y)
        elif len(new := np.setdiff1d(y, self.classes_)):
            raise ValueError(f"warm_start has no output for the new classes {new.tolist()}. Fit without it.")
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]!r}, so there is nothing to learn.")
        if sample_weight is not None:
            with _value_errors():
                if len(np.unique(y[as_weights(sample_weight, len(y)) > 0])) < 2:
                    raise ValueError("Only one class has a weight above zero, so there is nothing to learn.")
        task, labels = "binary" if len(self.classes_) == 2 else "multiclass", list(map(str, self.classes_))
        self._train(X, self.classes_.searchsorted(y), task, sample_weight, labels)
        table, names = self.held_out_predictions_, as_series(self.classes_)
        table = table.with_columns(names.gather(table[name]).alias(name) for name in ("true", "prediction"))
        self.held_out_predictions_ = table.rename(
            {f"probability_{at}": f"probability_{own}" for at, own in enumerate(labels)}, strict=False
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        values = self._values(X)
        return values if self._indicator is not None else values[:, np.argsort(self._codes)]

    def predict(self, X: Any) -> np.ndarray:
        decisions = self._decisions(X)
        if self._indicator is not None:
            return decisions.astype(self._indicator)
        return self.classes_[self._codes[decisions[:, 0]]]

    @property
    def _codes(self) -> np.ndarray:
        """The model's classes as positions in `classes_`. Naming the positive class can swap two."""
        return np.array(self.predictor_.schema.classes, dtype=int)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class MLPRegressor(RegressorMixin, _Estimator):
    """A regressor for one target or several, in their own units. Inputs may hold text, dates and blanks."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = _checked_target(y, dtype=np.float64)
        self._train(X, y, "regression", sample_weight)
        self._shape = y.shape[1:]
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._decisions(X).reshape(-1, *self._shape)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and the upper ends of intervals that cover this share of new rows."""
        answers = self._answers(X, interval=level)
        lower, upper = (answers.select(f"^{end}.*$").to_numpy().reshape(-1, *self._shape) for end in ("lower", "upper"))
        return lower, upper

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _typed_kinds(frame: pl.DataFrame, dtypes: Iterable[Any]) -> dict[str, Kind]:
    """Take each column's kind from its type, so that no column of numbers is left out but a saved index."""
    kinds: dict[str, Kind] = {}
    indexes = set(filter(INDEX_NAME.fullmatch, frame.columns)) | {"index", "level_0"}.intersection(frame.columns[:2])
    for cells, dtype in zip(frame, dtypes, strict=True):
        if str(dtype).lower().startswith(("categor", "enum")):
            kinds[cells.name] = "category"
        elif cells.name == TERMS:
            kinds[cells.name] = "sparse"
        elif cells.dtype.is_numeric() and cells.name not in indexes and not are_compact_dates(cells):
            kinds[cells.name] = "number"
    return kinds


def _checked_target(y: Any, dtype: Any) -> np.ndarray:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    return check_array(y, dtype=dtype, ensure_2d=False, input_name="y")


@contextmanager
def _value_errors() -> Iterator[None]:
    """Raise ValueError for bad input, as scikit-learn and its users expect."""
    try:
        yield
    except UserError as error:
        raise ValueError(str(error).replace("init_from", "warm_start")) from error
