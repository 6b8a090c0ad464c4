"""What may be asked of a model besides its prediction. Checking it needs no torch."""

from dataclasses import dataclass
from numbers import Real

from mlplab.errors import UserError


@dataclass(frozen=True)
class Questions:
    interval: float | None = None  # the share of the rows that `lower` and `upper` should cover
    explain: bool = False

    def __post_init__(self) -> None:
        if self.interval is not None and not (isinstance(self.interval, Real) and 0 < self.interval < 1):
            raise UserError(f"An interval's level is between 0 and 1, not {self.interval}. For 90%, give 0.9.")


PREDICTION_ONLY = Questions()


def too_old(what: str) -> UserError:
    return UserError(
        f"This model was saved without {what}. Train it again, or run `mlplab train resume=RUN`, which saves it anew."
    )
