"""CSV and other delimited text: tables, or padded particles under names such as pt_0, eta_0 and phi_0."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from hepad.core.types import Array
from hepad.data.location import SourceLocation
from hepad.data.names import find_column, match_glob, remove_unit
from hepad.data.padded import is_particle_column
from hepad.data.settings import ColumnRequest, InputSettings
from hepad.data.store import HEAD_SIZE, ColumnChunk, ColumnKind, ColumnStore, TextColumn
from hepad.data.tables import is_jet_column
from hepad.data.text_lines import TextBlock
from hepad.data.text_numbers import (
    get_thousands_mark,
    is_missing,
    is_number,
    parse_numbers,
    require_unambiguous_marks,
)
from hepad.data.text_table import TextTable, find_text_table


class CsvStore(ColumnStore):
    """The columns of `table`. Its first rows decide which are numeric, unless they are among `text_names`."""

    def __init__(self, table: TextTable, text_names: Collection[str]) -> None:
        self.path, self._table = table.path, table
        head, _ = table.read_first_rows(HEAD_SIZE)
        self._is_empty = not head
        self.kinds = {
            name: "text" if name in text_names or _holds_text(cells) else "number"
            for name, *cells in zip(table.names, *head, strict=True)
        }

    @cached_property
    def _event_count(self) -> int:
        return sum(len(block.numbers) for block in self._table.read_rows())

    def count_events(self) -> int:
        return self._event_count

    def is_empty(self) -> bool:
        return self._is_empty

    def read_columns(self, names: Sequence[str], rows: range, chunk_size: int) -> Iterator[ColumnChunk]:
        first = 0
        for block in self._table.read_rows():
            if first + len(block.numbers) > rows.start:
                selected = block.select_lines(rows.start - first, rows.stop - first)
                columns = _parse_rows(self._table, selected, {name: self.kinds[name] for name in names})
                for start in range(0, len(selected.numbers), chunk_size):
                    span = slice(start, start + chunk_size)
                    location = SourceLocation(self.path, selected.numbers[span], "line")
                    yield ColumnChunk(
                        location, {name: _slice_column(column, span) for name, column in columns.items()}
                    )
            first += len(block.numbers)
            if first >= rows.stop:
                return


@contextmanager
def open_file(path: Path, settings: InputSettings, request: ColumnRequest) -> Iterator[ColumnStore]:
    """Open the text table at `path`. Names in `request` and `settings.columns` help to find its header."""
    patterns = [remove_unit(name) for name in (*request.patterns, *settings.columns.values())]

    def is_known(name: str) -> bool:
        is_standard = not name.isdigit() and (is_particle_column(name) or is_jet_column(name))
        return is_standard or any(match_glob(pattern, [name]) for pattern in patterns if pattern != "*")

    table = find_text_table(path, is_known, column_count=len(settings.column_names))
    yield CsvStore(table, [find_column(path, name, table.names) or name for name in request.text_columns])


def _holds_text(cells: Sequence[str]) -> bool:
    return not any(map(is_number, cells)) and not all(map(is_missing, cells))


def _slice_column(column: Array | TextColumn, span: slice) -> Array | TextColumn:
    return TextColumn(column.texts[span]) if isinstance(column, TextColumn) else column[span]


def _parse_rows(
    table: TextTable, rows: TextBlock, kinds: dict[str, ColumnKind]
) -> dict[str, Array | TextColumn]:
    """Return the columns `kinds` of `rows`. Numbers are exact integers, or float64 with NaN if missing."""
    location = SourceLocation(table.path, rows.numbers, "line")
    keys = {name: str(table.get_column_index(name)) for name in kinds}
    cells = _tokenise_rows(table, rows, location, list(keys.values()))
    numeric = {name: cells[key].combine_chunks() for name, key in keys.items() if kinds[name] == "number"}
    thousands_mark = get_thousands_mark(table.delimiter).encode()
    if any(thousands_mark in _get_characters(column) for column in numeric.values()):
        texts = {name: column.to_pylist() for name, column in numeric.items()}
        require_unambiguous_marks(texts, table.delimiter, location)
    return {
        name: _cast_cells(name, numeric[name], location)
        if name in numeric
        else TextColumn(cells[key].to_pylist())
        for name, key in keys.items()
    }


def _tokenise_rows(table: TextTable, rows: TextBlock, location: SourceLocation, keys: list[str]) -> pa.Table:
    """Return the cells of `rows` as strings, for the columns whose indices are `keys`."""
    text = rows.text
    if table.delimiter == " ":  # aligned columns
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    data = text.encode()
    all_keys = [str(index) for index in range(len(table.names))]
    cells = arrow_csv.read_csv(
        pa.py_buffer(data),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=all_keys),
        arrow_csv.ParseOptions(delimiter=table.delimiter, invalid_row_handler=lambda _: "skip"),
        arrow_csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(keys, pa.string()), include_columns=keys
        ),
    )
    if len(cells) == len(rows.numbers):
        return cells
    padded_rows = table.split_rows(
        rows.split_lines().values(), location
    )  # Arrow accepts only rows of equal length
    return pa.table({key: [row[int(key)] for row in padded_rows] for key in keys})


def _cast_cells(name: str, cells: pa.Array, location: SourceLocation) -> Array:
    characters = _get_characters(cells)
    cleaned = pc.replace_substring(cells, ",", ".") if b"," in characters else cells
    if b" " in characters:
        cleaned = pc.utf8_trim_whitespace(cleaned)
    integer_types = [] if b"." in characters or b"," in characters else [pa.int64(), pa.uint64()]
    for data_type in (*integer_types, pa.float64()):
        with suppress(pa.ArrowInvalid):
            return cleaned.cast(data_type).to_numpy()
    return parse_numbers(name, cells.to_pylist(), location, allow_missing=True)


def _get_characters(cells: pa.Array) -> bytes:
    """Return the data buffer of `cells`, which is far faster to search than each cell."""
    return bytes(cells.buffers()[2] or b"")
