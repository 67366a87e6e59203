"""Columns in arrays that are sliced on disk, as HDF5 and NumPy files hold them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from posixpath import basename, dirname
from typing import Any, Protocol

import numpy as np

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.events import MAX_PARTICLES
from hepad.data.location import SourceLocation, select_object
from hepad.data.names import is_weight_name
from hepad.data.store import Column, ColumnChunk, ColumnKind, ColumnStore, TextColumn

MAX_COLUMNS = 3 * MAX_PARTICLES + 8

_KINDS: dict[str, ColumnKind] = dict.fromkeys("biuf", "number")  # by `dtype.kind`
_KINDS |= dict.fromkeys("SU", "text")


class StoredArray(Protocol):
    """An array on disk, with a row for each event."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, rows: slice) -> Array: ...


@dataclass(frozen=True)
class Block:
    """Named columns of one array: the leading ones of each of its `fields`, or of the whole array."""

    array: StoredArray
    names: dict[str | None, list[str]]  # by field; None stands for an array without fields

    def get_kinds(self) -> dict[str, ColumnKind]:
        """Return the kind of each column. Python objects are never loaded, so they are not numbers."""
        kinds: dict[str, ColumnKind] = {}
        for field, names in self.names.items():
            dtype = self.array.dtype[field].base if field else self.array.dtype
            kind = "other" if self.array.dtype.hasobject else _KINDS.get(dtype.kind, "other")
            kinds |= dict.fromkeys(names, kind)
        return kinds

    def read_fields(self, span: range) -> Iterator[tuple[list[str], Array]]:
        """Yield the column names and the rows `span` of each field, as a matrix."""
        rows = None if self.array.dtype.hasobject else self.array[span.start : span.stop]
        for field, names in self.names.items():
            values = rows[field] if field and rows is not None else rows
            if values is None or values.dtype.kind not in _KINDS:
                values = np.full((len(span), len(names)), np.nan)
            yield names, values.reshape(len(span), -1)


class ArrayStore(ColumnStore):
    """The columns of `blocks`, in the order of `names` if given."""

    def __init__(self, path: Path, event_count: int, blocks: list[Block], names: Sequence[str] = ()) -> None:
        self.path, self._event_count, self._blocks = path, event_count, blocks
        self._block_kinds = [block.get_kinds() for block in blocks]
        # The first block with a name provides the column.
        kinds = {name: kind for kinds in reversed(self._block_kinds) for name, kind in kinds.items()}
        order = [*names, *(name for kinds in self._block_kinds for name in kinds)]
        self.kinds = {name: kinds[name] for name in order}

    def count_events(self) -> int:
        return self._event_count

    def read_columns(self, names: Sequence[str], rows: range, chunk_size: int) -> Iterator[ColumnChunk]:
        blocks = [b for b, kinds in zip(self._blocks, self._block_kinds, strict=True) if kinds.keys() & names]
        for span in self.split_rows(rows, chunk_size):
            columns: dict[str, Column] = {}
            matrix = None
            for block in blocks:
                for stored_names, values in block.read_fields(span):
                    is_text = _KINDS[values.dtype.kind] == "text"
                    converted = map(_convert_texts, values.T) if is_text else values.T
                    columns = dict(zip(stored_names, converted, strict=False)) | columns
                    if not is_text and stored_names == list(names[: values.shape[1]]):
                        matrix = values
            yield ColumnChunk(SourceLocation(self.path, span), columns, matrix)


def _convert_texts(values: Array) -> TextColumn:
    return TextColumn(
        (np.strings.decode(values, errors="replace") if values.dtype.kind == "S" else values).tolist()
    )


def require_width(path: Path, column_count: int) -> None:
    """Raise if an array in `path` has more columns than any padded event needs."""
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"{path}: {column_count} columns, above the limit of {MAX_PARTICLES} particles an event"
        )


def make_array_store(path: Path, arrays: Mapping[str, StoredArray], requested: str | None) -> ArrayStore:
    """Return the array of events among `arrays`, if there is one, and the one-dimensional arrays beside it.

    `requested` is the setting `tree`: the name of that array, or of a group of one-dimensional ones.
    """
    arrays = {name: array for name, array in arrays.items() if array.shape}
    columns = [name for name, array in arrays.items() if _is_column(array)]
    groups = _group_columns({name: arrays[name] for name in exclude_weights(columns, None)})
    candidates = [name for name in arrays if name not in columns]
    has_main_array = all(map(is_weight_name, map(basename, columns))) or not all(
        map(is_weight_name, candidates)
    )
    if (requested or "").strip("/") in filter(None, groups) or not has_main_array:
        names = [name for group in groups.values() for name in group]
        is_one_table = requested is None and len(set(names)) == len(names)
        objects = {group: list(members.values()) for group, members in groups.items()}
        selected = set(
            groups if is_one_table else select_aliases(path, "group of columns", objects, requested)
        )
        event_count = max(array.shape[0] for group in selected for array in objects[group])
        blocks, other_samples = [], groups.keys() - selected
    else:
        candidates = exclude_weights(candidates, requested)
        names = select_aliases(
            path, "array of events", {name: arrays[name] for name in candidates}, requested
        )
        main = arrays[names[0]]
        selected, event_count = set(map(dirname, names)), main.shape[0]
        blocks, other_samples = [_make_main_block(path, main)], set(map(dirname, candidates)) - selected
        arrays = {name: array for name, array in arrays.items() if name not in names}
    sibling_names = [
        name for name in columns if dirname(name) in selected and arrays[name].shape[0] == event_count
    ]
    blocks += [Block(arrays.pop(name), {None: [basename(name)]}) for name in sibling_names]
    remaining = {name: array for name, array in arrays.items() if dirname(name) not in other_samples - {""}}
    return ArrayStore(path, event_count, blocks + find_weight_blocks(remaining, event_count))


def select_aliases(path: Path, noun: str, objects: Mapping[str, object], requested: str | None) -> list[str]:
    """Return every name that links give the `requested` one of `objects`, or else the only one."""
    values = list(objects.values())
    distinct = [name for index, name in enumerate(objects) if values.index(values[index]) == index]
    selected = select_object(path, noun, list(objects) if requested else distinct, requested)
    return [name for name, value in objects.items() if value == objects[selected]]


def find_weight_blocks(arrays: Mapping[str, StoredArray], event_count: int) -> list[Block]:
    """Return the nominal (first) column of each of `arrays` that is named like weights of these events."""
    blocks = []
    for name, array in arrays.items():
        fields = array.dtype.names or (None,)
        names = {field: ["/".join(filter(None, [name, field]))] for field in fields}
        weights = {field: names[field] for field in fields if is_weight_name(names[field][0])}
        if weights and array.shape[:1] == (event_count,):
            blocks.append(Block(array, weights))
    return blocks


def exclude_weights(names: Sequence[str], requested: str | None) -> list[str]:
    """Return those of `names` that are `requested` or not named like weights, or else all of them."""
    return [name for name in names if name == (requested or "").strip("/") or not is_weight_name(name)] or [
        *names
    ]


def _group_columns(columns: Mapping[str, StoredArray]) -> dict[str, dict[str, StoredArray]]:
    groups: dict[str, dict[str, StoredArray]] = {}
    for name, array in columns.items():
        groups.setdefault(dirname(name), {})[basename(name)] = array
    return groups


def _is_column(array: StoredArray) -> bool:
    return math.prod(array.shape[1:]) == 1 and not array.dtype.names


def _make_main_block(path: Path, array: StoredArray) -> Block:
    if array.dtype.names:
        if array.dtype.hasobject:
            raise InputError(f"{path}: the array of events holds Python objects or text; save numbers alone")
        if math.prod(array.shape[1:]) != 1:
            raise InputError(f"{path}: wrong shape {array.shape}: expected one record for each event")
        fields = [name for name in array.dtype.names if not array.dtype[name].shape or is_weight_name(name)]
        return Block(array, {field: [field] for field in fields})
    if array.shape[2:] not in ((), (3,)):
        raise InputError(
            f"{path}: wrong shape {array.shape}: expected (events, particles, 3) of pT, eta and phi"
        )
    column_count = math.prod(array.shape[1:])
    require_width(path, column_count)
    return Block(array, {None: [str(index) for index in range(column_count)]})
