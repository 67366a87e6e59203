"""A HEPData table in CSV: a block of delimited text for each dependent variable, or one for all."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from pathlib import Path

from hepad.core.errors import InputError
from hepad.data.hepdata.variables import DependentVariable, Row, make_dimension_error
from hepad.data.location import SourceLocation
from hepad.data.names import remove_unit
from hepad.data.text_lines import read_lines
from hepad.data.text_table import DELIMITERS, TextTable, split_cells

_MAX_HEADER_LINE = 500
_MAX_LINES = 200_000
_METADATA = re.compile(r"#: [\w ]+: ")
_ERROR_SUFFIXES = (" +", " -")


@dataclass(frozen=True)
class _Block:
    """A header with the columns of the bin edges, the qualifier lines above it and the rows below it."""

    table: TextTable
    low_index: int
    high_index: int
    qualifier_lines: list[str] = field(default_factory=list)
    rows: dict[int, str] = field(default_factory=dict)  # by line number


def is_hepdata_csv(path: Path) -> bool:
    """Return whether the text file `path` has a header with the columns `X LOW` and `X HIGH`."""
    return any(_parse_header(path, *line) for line in islice(read_lines(path), _MAX_HEADER_LINE))


def read_csv_variables(path: Path) -> list[DependentVariable]:
    """Return the dependent variables of the CSV file `path`."""
    variables = [variable for block in _read_blocks(path) for variable in _list_variables(block)]
    if len(row_counts := {len(variable.rows) for variable in variables}) > 1:
        raise InputError(f"{path}: truncated: its blocks have {min(row_counts)} and {max(row_counts)} rows")
    return variables


def _read_blocks(path: Path) -> list[_Block]:
    blocks: list[_Block] = []
    comments: list[str] = []
    for number, line in read_lines(path):
        if number > _MAX_LINES:
            raise InputError(f"{path}: more than the limit of {_MAX_LINES:,} lines")
        if "#:" in line:
            comments.append(line)
        elif block := _parse_header(path, number, line):
            block.qualifier_lines.extend(comment for comment in comments if not _METADATA.search(comment))
            blocks.append(block)
            comments.clear()
        elif blocks and blocks[-1].table.is_row(line):
            blocks[-1].rows[number] = line
    return blocks


def _parse_header(path: Path, number: int, line: str) -> _Block | None:
    """Return the empty block that `line` starts, or None if it is no HEPData header."""
    if "high" not in line.lower():
        return None
    for delimiter in DELIMITERS.replace(" ", ""):
        names = [cell.strip() for cell in split_cells(line, delimiter)]
        keys = [name.lower() for name in names]
        if "high" in map(remove_unit, keys):  # a plain table
            return None
        for index, key in enumerate(keys):
            if key.endswith(" low") and (high_key := f"{key.removesuffix(' low')} high") in keys:
                return _Block(TextTable(path, delimiter, names, number), index, keys.index(high_key))
    return None


def _list_variables(block: _Block) -> Iterator[DependentVariable]:
    """Yield a variable for each column of `block` that is neither the axis nor an uncertainty."""
    table, names = block.table, block.table.names
    axes = [name[: -len(" low")] for name in names if name.lower().endswith(" low")]
    if len(axes) > 1:
        raise make_dimension_error(table.path, axes)
    # The bin centres have the axis's name, and precede the low edges.
    centre_index = names.index(axes[0]) if axes[0] in names else block.low_index - 1
    # A row may end before its last uncertainties.
    required_names = ["" if name.endswith(_ERROR_SUFFIXES) else name for name in names]
    location = SourceLocation(table.path, list(block.rows), "line")
    rows = replace(table, names=required_names).split_rows(block.rows.values(), location)
    qualifier_rows = [split_cells(line, table.delimiter) for line in block.qualifier_lines]
    for index, name in enumerate(required_names):
        if not name or index in (centre_index, block.low_index, block.high_index):
            continue
        # A qualifier's value is in its variable's column.
        qualifiers = tuple(cells[index].strip() for cells in qualifier_rows if any(cells[index : index + 1]))
        error_indices = _find_upward_errors(names, index)
        bins = [
            Row(
                number,
                cells[block.low_index],
                cells[block.high_index],
                cells[index].strip(),
                [cells[error_index] for error_index in error_indices],
            )
            for number, cells in zip(block.rows, rows, strict=True)
        ]
        yield DependentVariable(name, qualifiers, axes[0], bins, table.delimiter)


def _find_upward_errors(names: list[str], value_index: int) -> list[int]:
    """Return the indices among `names` of the upward uncertainties that follow the column `value_index`."""
    following = takewhile(
        lambda index: names[index].endswith(_ERROR_SUFFIXES), range(value_index + 1, len(names))
    )
    return [index for index in following if names[index].endswith(" +")]
