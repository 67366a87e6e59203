"""Parquet files, with flat or nested columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from hepad.core.errors import InputError
from hepad.core.files import check_format
from hepad.data.formats.arrow import convert_arrow, list_fields
from hepad.data.location import SourceLocation
from hepad.data.paths import open_for_library
from hepad.data.settings import ColumnRequest, InputSettings
from hepad.data.store import ColumnChunk, ColumnStore


class ParquetStore(ColumnStore):
    """The leaves of a Parquet schema. A nested one is named `record.field`, as awkward names it."""

    def __init__(self, path: Path, file: pq.ParquetFile) -> None:
        self.path, self._file, self.kinds, self._field_paths = path, file, {}, {}
        for column in file.schema_arrow:
            for fields, kind in list_fields(column.type):
                name = ".".join(filter(None, [column.name, *fields]))
                if name in self.kinds:
                    raise InputError(f"{path}: two columns are named {name}")
                self.kinds[name], self._field_paths[name] = kind, (column.name, fields)
        self._leaf_paths = {
            leaf.path.replace(".list.item", "").replace(".list.element", ""): leaf.path
            for leaf in file.schema
        }

    def count_events(self) -> int:
        return self._file.metadata.num_rows

    def read_columns(self, names: Sequence[str], rows: range, chunk_size: int) -> Iterator[ColumnChunk]:
        metadata = self._file.metadata
        bounds = np.cumsum(
            [0, *(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))]
        )
        groups = np.flatnonzero((bounds[1:] > rows.start) & (bounds[:-1] < rows.stop)).tolist()
        if not groups:
            return
        first = int(bounds[groups[0]])
        leaves = list(dict.fromkeys(self._leaf_paths.get(name, self._field_paths[name][0]) for name in names))
        for batch in self._file.iter_batches(min(chunk_size, rows.stop), groups, leaves, use_threads=False):
            if span := range(max(first, rows.start), min(first + len(batch), rows.stop)):
                selected, columns = batch.slice(span.start - first, len(span)), {}
                for name in names:
                    column, fields = self._field_paths[name]
                    columns[name] = convert_arrow(selected[column], fields, self.kinds[name])
                yield ColumnChunk(SourceLocation(self.path, span), columns)
            first += len(batch)
            if first >= rows.stop:
                return


@contextmanager
def open_file(path: Path, settings: InputSettings, request: ColumnRequest) -> Iterator[ColumnStore]:
    """Open the Parquet file at `path`."""
    with (
        open_for_library(path) as source,
        pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as file,
    ):
        if version := (file.schema_arrow.metadata or {}).get(b"format_version"):
            check_format(path, version.decode())
        yield ParquetStore(path, file)


def is_simulated(path: Path) -> bool:
    """Return whether the metadata of `path` mark its events as simulated."""
    with open_for_library(path) as source:
        return (pq.read_schema(source).metadata or {}).get(b"hepad_simulated") == b"true"
