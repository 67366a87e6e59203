"""Feature tables whose columns are read on demand, so that a job holds only those that it uses."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hepad.core.files import report_corruption
from hepad.core.types import Array


class ColumnTable(Protocol):
    """Named columns of equal length."""

    names: list[str]
    row_count: int

    def read_column(self, name: str) -> Array:
        """Return every row of the column `name`, in its stored precision."""


class FrameTable:
    """The columns of a DataFrame."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame, self.names, self.row_count = frame, list(frame), len(frame)

    def read_column(self, name: str) -> Array:
        return self._frame[name].to_numpy()


class ParquetTable:
    """The columns of one table that is stored in consecutive parts."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._files = {}
        for path in paths:
            with report_corruption(path, pa.ArrowException):
                self._files[path] = pq.ParquetFile(path)
        self.names = self._files[paths[0]].schema_arrow.names
        self.row_count = sum(file.metadata.num_rows for file in self._files.values())

    def read_column(self, name: str) -> Array:
        parts = []
        for path, file in self._files.items():
            with report_corruption(path, pa.ArrowException, OSError):
                parts.append(file.read([name], use_threads=False)[name].to_numpy())
        return np.concatenate(parts)


class JoinedTable:
    """The rows of one table followed by those of another, in the columns that both have."""

    def __init__(self, first: ColumnTable, second: ColumnTable) -> None:
        self._tables = first, second
        self.names = [name for name in first.names if name in second.names]
        self.row_count = first.row_count + second.row_count

    def read_column(self, name: str) -> Array:
        return np.concatenate([table.read_column(name) for table in self._tables])
