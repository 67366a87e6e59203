"""A pandas DataFrame in memory."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from hepad.core.errors import InputError
from hepad.data.formats.arrow import convert_arrow, list_fields
from hepad.data.location import SourceLocation
from hepad.data.store import ColumnChunk, ColumnStore


class DataFrameStore(ColumnStore):
    """The columns of a DataFrame, and the levels of its index that have a name."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.path, self._event_count = "DataFrame", len(frame)
        if frame.columns.has_duplicates:
            raise InputError(
                f"DataFrame: two columns are named {frame.columns[frame.columns.duplicated()][0]}"
            )
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self.kinds, self._leaves = {}, {}
        for name, values in [
            *((name, frame.index.get_level_values(name)) for name in levels),
            *frame.items(),
        ]:
            column = _convert_to_arrow(values)
            for fields, kind in list_fields(column.type):
                leaf_name = ".".join([str(name), *fields])
                self.kinds[leaf_name], self._leaves[leaf_name] = kind, (column, fields)

    def count_events(self) -> int:
        return self._event_count

    def read_columns(self, names: Sequence[str], rows: range, chunk_size: int) -> Iterator[ColumnChunk]:
        for span in self.split_rows(rows, chunk_size):
            columns = {}
            for name in names:
                column, fields = self._leaves[name]
                columns[name] = convert_arrow(column[span.start : span.stop], fields, self.kinds[name])
            yield ColumnChunk(SourceLocation(self.path, span), columns)


def _convert_to_arrow(values: pd.Series | pd.Index) -> pa.Array:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":  # Arrow needs native byte order
        return pa.array(np.asarray(values, values.dtype.newbyteorder("=")))
    try:
        column = pa.array(values, from_pandas=True)
    except pa.ArrowException:  # such as Python objects of mixed types
        return pa.nulls(len(values))
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
