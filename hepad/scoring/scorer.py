"""The interface of every anomaly detector."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

from hepad.core.errors import Unsupported
from hepad.core.settings import Settings
from hepad.core.types import Array, Interval


@dataclass(frozen=True)
class Sample:
    """The training data of a scorer. It never holds labels."""

    features: Array  # one row an event or image
    mass: Array | None = None  # the search mass: a variable to decorrelate from, never an input
    weights: Array | None = None
    signal_region: Interval | None = None
    embedding_columns: tuple[int, ...] = ()  # of `features`; their lengths and angles have a meaning
    is_table: bool = False  # `features` are all a user's columns, without their trends in the mass

    def __len__(self) -> int:
        return len(self.features)

    def take(self, rows: Array) -> Sample:
        """Return the sample of `rows`, an index array or a boolean mask."""
        return replace(
            self,
            features=self.features[rows],
            mass=None if self.mass is None else self.mass[rows],
            weights=None if self.weights is None else self.weights[rows],
        )


class Scorer[ScorerSettings: Settings](ABC):
    """Fits on a sample, then gives each row of a feature array a score. Higher is more anomalous."""

    def __init__(self, settings: ScorerSettings, seed: int = 0) -> None:
        self.settings = settings
        self.seed = seed
        self.history: dict[str, list[float]] = {}  # each loss, epoch by epoch

    @abstractmethod
    def fit(self, sample: Sample) -> Self:
        """Train on `sample`, and return self."""

    @abstractmethod
    def score(self, features: Array) -> Array:
        """Return one score for each row of `features`."""

    def state(self) -> dict[str, Array]:
        """Return the arrays that `restore` needs to give the same scores; empty if it cannot be frozen."""
        return {}

    def restore(self, state: dict[str, Array]) -> Self:
        """Load the arrays that `state` returned, and return self."""
        raise Unsupported("this scorer has no frozen form")
