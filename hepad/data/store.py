"""The interface of every input format: named columns that are read in chunks of rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from hepad.core.types import Array
from hepad.data.location import SourceLocation

if TYPE_CHECKING:
    import pandas as pd

HEAD_SIZE = 100  # the events that decide an input's layout, unit and weight, whichever part of it is read

# Per event: one number, a list of numbers, a string, or anything else.
type ColumnKind = Literal["number", "list", "text", "other"]


class ListColumn(NamedTuple):
    """A list of numbers for each event. A null list is empty."""

    counts: Array
    values: Array  # flat float64, NaN where null
    is_null: Array  # for each of `values`


class TextColumn(NamedTuple):
    """A string for each event. A null one is empty."""

    texts: Sequence[str]


type Column = Array | ListColumn | TextColumn


@dataclass(frozen=True)
class ColumnChunk:
    """Consecutive rows of some columns. Numbers keep their stored type; the kind "other" is NaN."""

    location: SourceLocation
    columns: Mapping[str, Column]
    matrix: Array | None = None  # the leading `columns` as one array, if they are stored that way

    def __len__(self) -> int:
        return len(self.location.numbers)

    def get_values(self, name: str, default: float = np.nan) -> Array:
        """Return one number per event from the column `name`: of a list the first, or `default` if empty."""
        column = self.columns[name]
        if isinstance(column, TextColumn):
            raise self.location.make_error(
                0, f"{name} is {column.texts[0][:40]!r}, but must be a plain number"
            )
        if not isinstance(column, ListColumn):
            return column
        values, is_filled = np.full(len(self), default), column.counts > 0
        values[is_filled] = column.values[(np.cumsum(column.counts) - column.counts)[is_filled]]
        return values

    def get_floats(self, name: str) -> Array:
        """Return the column `name` as float64."""
        return np.asarray(self.get_values(name), np.float64)

    def get_flat_values(self, name: str) -> Array:
        """Return every number of the column `name`, which may hold lists, as float64."""
        column = self.columns[name]
        return column.values if isinstance(column, ListColumn) else self.get_floats(name)

    def stack_columns(self, names: Sequence[str]) -> Array:
        """Return float64 rows that start with the columns `names`, which were the first to be read."""
        if self.matrix is not None and self.matrix.shape[1] >= len(names):
            return np.ascontiguousarray(self.matrix, np.float64)
        return np.stack([self.get_floats(name) for name in names]).T


class ColumnStore(ABC):
    """An open input. `path` names it in messages, and `kinds` has its columns in their stored order."""

    path: Path | str
    kinds: dict[str, ColumnKind]

    @abstractmethod
    def count_events(self) -> int:
        """Return the number of rows."""

    @abstractmethod
    def read_columns(self, names: Sequence[str], rows: range, chunk_size: int) -> Iterator[ColumnChunk]:
        """Yield the columns `names` in chunks of at most `chunk_size`. `rows` may extend past the end."""

    def is_empty(self) -> bool:
        """Return whether there are no rows."""
        return self.count_events() == 0

    def read_head(self, names: Sequence[str]) -> ColumnChunk:
        """Return the columns `names` of the first events, at most HEAD_SIZE of them."""
        return next(self.read_columns(names, range(HEAD_SIZE), HEAD_SIZE))

    def list_columns(self, *kinds: ColumnKind) -> list[str]:
        """Return the names of the columns that have one of these `kinds`."""
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def split_rows(self, rows: range, chunk_size: int) -> Iterator[range]:
        """Yield those of `rows` that exist, as ranges of at most `chunk_size`."""
        stop = min(rows.stop, self.count_events())
        return (range(start, min(start + chunk_size, stop)) for start in range(rows.start, stop, chunk_size))


class ComputedContent(ABC):
    """Events that a higher layer turns into the columns of the feature table."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The columns to read."""

    @property
    @abstractmethod
    def mapping(self) -> dict[str, str]:
        """The input's columns for each quantity, for the report."""

    @abstractmethod
    def convert_chunk(self, chunk: ColumnChunk) -> pd.DataFrame:
        """Return the feature table's columns for the events of `chunk`."""


class RenamedStore(ColumnStore):
    """A view of `store` whose columns are the keys of `stored_names`."""

    def __init__(self, store: ColumnStore, stored_names: Mapping[str, str]) -> None:
        self._store, self._stored_names = store, stored_names
        self.path = store.path
        self.kinds = {name: store.kinds[stored] for name, stored in stored_names.items()}

    def count_events(self) -> int:
        return self._store.count_events()

    def is_empty(self) -> bool:
        return self._store.is_empty()

    def read_columns(self, names: Sequence[str], rows: range, chunk_size: int) -> Iterator[ColumnChunk]:
        stored = list(dict.fromkeys(self._stored_names[name] for name in names))
        for chunk in self._store.read_columns(stored, rows, chunk_size):
            yield ColumnChunk(
                chunk.location, {name: chunk.columns[self._stored_names[name]] for name in names}
            )
