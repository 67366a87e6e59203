"""NumPy's .npy and .npz files. Nothing is unpickled."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.formats.arrays import make_array_store
from hepad.data.settings import ColumnRequest, InputSettings
from hepad.data.store import ColumnStore


class _StreamedArray:
    """An array that is read in slices, which `numpy.load` cannot do inside an archive."""

    def __init__(self, path: Path, stream: IO[bytes], size: int) -> None:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        )
        self.shape, self._is_column_major, self.dtype = read_header(stream)
        self._stream, self._start = stream, stream.tell()
        if self.dtype.hasobject:
            raise InputError(
                f"{path}: holds pickled Python objects, which are never loaded; save padded numbers"
            )
        expected_size = self._start + math.prod(self.shape) * self.dtype.itemsize
        if size < expected_size:
            raise InputError(f"{path}: truncated: {size:,} of {expected_size:,} bytes")

    def __getitem__(self, rows: slice) -> Array:
        row_count, width = rows.stop - rows.start, math.prod(self.shape[1:])
        if not self._is_column_major:
            return self._read_values(rows.start * width, row_count * width).reshape(
                row_count, *self.shape[1:]
            )
        columns = [
            self._read_values(column * self.shape[0] + rows.start, row_count) for column in range(width)
        ]
        return np.concatenate(columns).reshape((row_count, *self.shape[1:]), order="F")

    def _read_values(self, first: int, value_count: int) -> Array:
        self._stream.seek(self._start + first * self.dtype.itemsize)
        return np.frombuffer(bytearray(self._stream.read(value_count * self.dtype.itemsize)), self.dtype)


@contextmanager
def open_file(path: Path, settings: InputSettings, request: ColumnRequest) -> Iterator[ColumnStore]:
    """Open the .npy file at `path`, or the array `settings.tree` of an .npz archive and those beside it."""
    with ExitStack() as stack:
        if path.suffix.lower() == ".npz":
            archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(path.open("rb"))))
            arrays = {
                member.filename.removesuffix(".npy"): _StreamedArray(
                    path, stack.enter_context(archive.open(member)), member.file_size
                )
                for member in archive.infolist()
            }
        else:
            arrays = {
                "events": _StreamedArray(path, stack.enter_context(path.open("rb")), path.stat().st_size)
            }
        yield make_array_store(path, arrays, settings.tree)
