"""Conversion of Arrow columns, which Parquet files and DataFrames provide."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from hepad.data.store import Column, ColumnKind, TextColumn

_NUMERIC = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
_TEXTS = pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view
_LISTS = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list


def list_fields(data_type: pa.DataType, depth: int = 0) -> Iterator[tuple[tuple[str, ...], ColumnKind]]:
    """Yield the field path and kind of each leaf of `data_type`, which is nested in `depth` lists."""
    if getattr(data_type, "extension_name", None) == "awkward":  # other extensions are periods and the like
        data_type = data_type.storage_type
    if pa.types.is_struct(data_type):
        for field in data_type:
            yield from (((field.name, *path), kind) for path, kind in list_fields(field.type, depth))
    elif pa.types.is_dictionary(data_type):
        yield from list_fields(data_type.value_type, depth)
    elif any(is_list(data_type) for is_list in _LISTS):
        yield from list_fields(data_type.value_type, depth + 1)
    elif depth <= 1 and any(is_numeric(data_type) for is_numeric in _NUMERIC):
        yield (), "list" if depth else "number"
    elif depth == 0 and any(is_text(data_type) for is_text in _TEXTS):
        yield (), "text"
    else:
        yield (), "other"


def convert_arrow(column: pa.Array, fields: Sequence[str], kind: ColumnKind) -> Column:
    """Return the leaf of `column` at the path `fields`, of this `kind`, with NaN for null numbers."""
    if kind == "other":
        return np.full(len(column), np.nan)
    if fields or kind == "list" or isinstance(column, pa.ExtensionArray):
        import awkward as ak

        from hepad.data.formats.awkward import convert_awkward

        array = ak.from_arrow(column)
        return convert_awkward(array[*fields] if fields else array)
    if kind == "text":
        return TextColumn([text or "" for text in column.to_pylist()])
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.null_count or pa.types.is_decimal(column.type):
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)
