"""The events of a hunt, with their provenance and cut flow. They never hold truth labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from hepad.analysis.table import ColumnTable, FrameTable
from hepad.core.types import Array
from hepad.data.settings import WEIGHT_COLUMN
from hepad.stats.checks import Check


@dataclass(frozen=True)
class Provenance:
    """Where the events came from."""

    title: str = "events"
    files: tuple[str, ...] = ()
    simulated: bool = False
    identifiers: tuple[str, ...] = ()  # the columns of run, luminosity block and event numbers
    ignored_columns: tuple[str, ...] = ()  # of the input
    mapping: tuple[tuple[str, str], ...] = ()  # each quantity, and the input's column for it
    selection_columns: tuple[str, ...] = ()  # named like jet features, but read only for the selection
    eras: tuple[str, ...] = ()  # the names in the era column


@dataclass(frozen=True)
class Dataset:
    """Some rows of a feature table, and whatever else the user gave for hunting them."""

    table: ColumnTable
    rows: Array  # indices into `table`
    provenance: Provenance = Provenance()
    reference: Dataset | None = None  # a background sample
    frozen: Path | None = None  # a directory of models to apply rather than train
    images: Array | None = None  # by row of `table`
    cut_flow: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # what the preselection left out, and why
    checks: tuple[Check, ...] = ()  # of the events as a whole; they apply to every test

    @classmethod
    def from_frame(cls, events: pd.DataFrame) -> Dataset:
        """Return a data set of every row of `events`."""
        return cls(FrameTable(events), np.arange(len(events)))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: Array | slice) -> Dataset:
        """Return the data set of the events at `indices`, which may be a boolean mask."""
        return replace(self, rows=self.rows[indices])

    def read_exact_column(self, name: str) -> Array:
        """Return the events' values in the column `name`, in the stored precision."""
        return self.table.read_column(name)[self.rows]

    def read_column(self, name: str) -> Array:
        """Return the events' values in the column `name`, with floats in single precision."""
        values = self.read_exact_column(name)
        with np.errstate(over="ignore"):
            return values.astype(np.float32) if values.dtype.kind == "f" else values

    def read_weights(self) -> Array:
        """Return the events' weights, which are 1 except in a weighted signal or reference sample."""
        is_weighted = WEIGHT_COLUMN in self.table.names
        return self.read_exact_column(WEIGHT_COLUMN) if is_weighted else np.ones(len(self))

    def read_columns(self, names: Iterable[str]) -> pd.DataFrame:
        """Return the columns `names` as `read_column` gives them, indexed by row of the table."""
        return pd.DataFrame({name: self.read_column(name) for name in names}, self.rows, copy=False)
