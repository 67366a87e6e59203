"""HDF5: pandas' fixed and table layouts, and plain arrays. Nothing is unpickled."""

import pickletools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  (registers Blosc and other filters)
import numpy as np

from hepad.core.types import Array
from hepad.data.formats.arrays import (
    ArrayStore,
    Block,
    exclude_weights,
    find_weight_blocks,
    make_array_store,
    require_width,
    select_aliases,
)
from hepad.data.formats.hdf5_links import list_nodes, open_hdf5, require_readable
from hepad.data.settings import ColumnRequest, InputSettings
from hepad.data.store import ColumnStore

_LITERAL_OPCODE = re.compile(r"(SHORT_)?(BIN)?(UNICODE|STRING|INT[12]?|LONG)")
_PANDAS_INDEX = re.compile(r".*/(index|axis\d\w*|block\d+_items|_i_table/.*)")


class _UnconvertedDataset:
    """A dataset that is read in its stored type, since h5py cannot convert PyTables' booleans."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._id, self.shape, self.dtype = dataset.id, dataset.shape, dataset.dtype

    def __getitem__(self, rows: slice) -> Array:
        values = np.empty((rows.stop - rows.start, *self.shape[1:]), self.dtype)
        selection = self._id.get_space()
        selection.select_hyperslab((rows.start, *[0] * (values.ndim - 1)), values.shape)
        self._id.read(h5py.h5s.create_simple(values.shape), selection, values, self._id.get_type())
        return values


@contextmanager
def open_file(path: Path, settings: InputSettings, request: ColumnRequest) -> Iterator[ColumnStore]:
    """Open the frame, array or group `settings.tree` of the HDF5 file at `path`, or else its only one."""
    with open_hdf5(path) as file:
        nodes = list_nodes(path, file)
        datasets = {
            name: node for name, node in nodes.items() if isinstance(node, h5py.Dataset) and node.shape
        }
        for dataset in datasets.values():
            require_readable(path, dataset)
        frame_names = [name for name, node in nodes.items() if _is_frame(node)]
        frames = {name: nodes[name] for name in exclude_weights(frame_names, settings.tree)}
        if not frames or (settings.tree or "").strip("/") in datasets:
            yield make_array_store(path, datasets, settings.tree)
            return
        frame = frames[select_aliases(path, "pandas frame", frames, settings.tree)[0]]
        event_count, blocks, names = (
            _read_table_layout(frame) if "table" in frame else _read_fixed_layout(path, frame)
        )
        outside = {
            name: dataset
            for name, dataset in datasets.items()
            if not name.startswith(tuple(f"{key}/" for key in frames)) and not _PANDAS_INDEX.fullmatch(name)
        }
        weights = [
            Block(block.array, {field: names for field, names in block.names.items() if field != "index"})
            for block in find_weight_blocks(outside, event_count)
        ]
        yield ArrayStore(path, event_count, blocks + weights, names)


def is_simulated(path: Path) -> bool:
    """Return whether the attributes of `path` mark its events as simulated."""
    with open_hdf5(path) as file:
        return bool(file.attrs.get("hepad_simulated", False))


def _is_frame(node: h5py.HLObject) -> bool:
    return (
        isinstance(node, h5py.Group)
        and ("axis0" in node or "non_index_axes" in node.attrs)
        and "/meta/" not in node.name
    )


def _read_fixed_layout(path: Path, frame: h5py.Group) -> tuple[int, list[Block], list[str]]:
    """Return the event count, the blocks and the column order of a frame in pandas' fixed layout."""
    if "shape" in frame.get("axis1", frame).attrs:  # pandas' marker on the placeholder of an empty array
        return 0, [], []
    require_width(path, len(frame["axis0"]))
    blocks = [
        Block(
            _UnconvertedDataset(frame[f"block{index}_values"]),
            {None: _read_names(frame[f"block{index}_items"])},
        )
        for index in range(frame.attrs["nblocks"])
    ]
    event_count = max(
        (block.array.shape[0] for block in blocks if not block.array.dtype.hasobject), default=0
    )
    return event_count, blocks, _read_names(frame["axis0"])


def _read_table_layout(frame: h5py.Group) -> tuple[int, list[Block], list[str]]:
    """Return the event count, the blocks and the column order of a frame in pandas' table layout."""
    table, fields = frame["table"], _extract_literals(frame.attrs["values_cols"])
    block = Block(
        _UnconvertedDataset(table),
        {field: _extract_literals(table.attrs[f"{field}_kind"]) for field in fields},
    )
    _axis, *names = _extract_literals(frame.attrs["non_index_axes"])
    return len(table), [block], names


def _read_names(axis: h5py.Dataset) -> list[str]:
    if axis.dtype.hasobject:  # pandas pickles a mix of numbers and strings
        return _extract_literals(axis[0].tobytes())
    return [name.decode() if isinstance(name, bytes) else str(name) for name in axis[:].tolist()]


def _extract_literals(pickled: bytes) -> list[str]:
    """Return the strings and integers of the list `pickled`, which is disassembled and never run."""
    operations = dropwhile(lambda step: not step[0].name.endswith("LIST"), pickletools.genops(bytes(pickled)))
    return [str(value) for code, value, _ in operations if _LITERAL_OPCODE.fullmatch(code.name)]
