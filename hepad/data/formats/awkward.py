"""Awkward arrays in memory, and the conversion of those that uproot and Arrow produce."""

from collections.abc import Iterator, Sequence

import awkward as ak
import numpy as np

from hepad.core.errors import InputError
from hepad.data.location import SourceLocation
from hepad.data.store import Column, ColumnChunk, ColumnKind, ColumnStore, ListColumn, TextColumn


class AwkwardStore(ColumnStore):
    """An array with a record, or a list of records, for each event. A nested field is `record.field`."""

    def __init__(self, events: ak.Array) -> None:
        self.path = "awkward array"
        if not isinstance(events, ak.Array):
            raise InputError(
                f"an input must be a path, a DataFrame or an awkward array, not {type(events).__name__}"
            )
        if not events.fields:
            raise InputError(f"{self.path}: no fields; expected records with names such as pt, eta and phi")
        self._event_count, self._columns = len(events), dict(flatten_fields(events))
        self.kinds = {name: get_column_kind(column) for name, column in self._columns.items()}

    def count_events(self) -> int:
        return self._event_count

    def read_columns(self, names: Sequence[str], rows: range, chunk_size: int) -> Iterator[ColumnChunk]:
        for span in self.split_rows(rows, chunk_size):
            columns = {name: convert_awkward(self._columns[name][span.start : span.stop]) for name in names}
            yield ColumnChunk(SourceLocation(self.path, span), columns)


def flatten_fields(array: ak.Array, prefix: str = "") -> Iterator[tuple[str, ak.Array]]:
    """Yield the dotted name, after `prefix`, and the values of each field of `array` that is not a record."""
    for field in array.fields:
        if array[field].fields:
            yield from flatten_fields(array[field], f"{prefix}{field}.")
        else:
            yield prefix + field, array[field]


def get_column_kind(column: ak.Array) -> ColumnKind:
    """Return whether `column` has a number, a list of numbers, a string or something else for each event."""
    if column.layout.purelist_parameter("__array__") == "string" and column.ndim == 1:
        return "text"
    content = column.type.content
    while hasattr(content, "content"):
        content = content.content
    is_numeric = isinstance(content, ak.types.NumpyType) and not content.parameter("__array__")
    if not (is_numeric or isinstance(content, ak.types.UnknownType)) or column.ndim > 2:
        return "other"
    return "number" if column.ndim == 1 else "list"


def convert_awkward(column: ak.Array) -> Column:
    """Return `column` as NumPy arrays. Null numbers, and the kind "other", become NaN."""
    kind = get_column_kind(column)
    if kind == "other":
        return np.full(len(column), np.nan)
    if kind == "text":
        return TextColumn([text or "" for text in column.tolist()])
    if kind == "number":
        values = ak.to_numpy(column)
        return (
            np.ma.filled(values.astype(np.float64), np.nan) if np.ma.is_masked(values) else np.asarray(values)
        )
    flat = ak.to_numpy(ak.flatten(column)).astype(np.float64)
    counts = np.ma.filled(ak.to_numpy(ak.num(column)), 0).astype(np.int64)
    return ListColumn(counts, np.ma.filled(flat, np.nan), np.ma.getmaskarray(flat))
