"""The interface of a final state whose excess has more to measure than the peak in one spectrum."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.analysis.final_state import FinalState
from hepad.core.types import Array
from hepad.data.settings import InputSettings
from hepad.measurement.record import Display, Measurement
from hepad.search.hunt import Hunt


class MeasurableFinalState(FinalState, ABC):
    """A final state with its own fit of an excess, and event displays."""

    @abstractmethod
    def measure_excess(
        self, hunt: Hunt, dataset: Dataset, analysis: Analysis, radius: float | None, *, with_variations: bool
    ) -> tuple[Measurement, list[str]]:
        """Return the measurement of the leading excess of `hunt`, and notes on it, or raise `Unsupported`.

        `radius` is that with which the objects of `dataset` were clustered; None if it is unknown.
        """

    @abstractmethod
    def load_displays(
        self, dataset: Dataset, rows: Array, files: Sequence[Path], settings: InputSettings
    ) -> tuple[Display, ...]:
        """Return the events in these `rows` of the table of `dataset`, which was read from `files`."""
