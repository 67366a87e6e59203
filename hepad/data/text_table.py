"""The header and the rows of a table in delimited text, as programs and spreadsheets save it."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from hepad.core.errors import InputError
from hepad.data.location import SourceLocation
from hepad.data.names import remove_unit
from hepad.data.text_lines import TextBlock, read_lines, read_text_blocks
from hepad.data.text_numbers import is_number

MAX_HEADER_LINE = 100
DELIMITERS = ",;\t| "

_PADDING = ' \t"'


@dataclass(frozen=True)
class TextTable:
    """The header of the table in `path`, whose rows start after line `header_line`."""

    path: Path
    delimiter: str
    names: list[str]
    header_line: int

    def read_rows(self) -> Iterator[TextBlock]:
        """Yield blocks of rows, leaving out empty rows and comments."""
        irregular_start = re.compile(f"\n[\n#{self.delimiter}{_PADDING}]")
        for block in read_text_blocks(self.path):
            is_irregular = irregular_start.match(f"\n{block.text[0]}") or irregular_start.search(block.text)
            if block.numbers[0] > self.header_line and not is_irregular:
                yield block
            elif rows := {
                number: line
                for number, line in block.split_lines().items()
                if number > self.header_line and self.is_row(line)
            }:
                yield TextBlock.join_lines(rows)

    def read_first_rows(self, max_count: int) -> tuple[list[list[str]], SourceLocation]:
        """Return the cells of the first rows, at most `max_count` of them, and their location."""
        numbered_rows = (row for block in self.read_rows() for row in block.split_lines().items())
        rows = dict(islice(numbered_rows, max_count))
        location = SourceLocation(self.path, list(rows), "line")
        return self.split_rows(rows.values(), location), location

    def split_rows(self, rows: Iterable[str], location: SourceLocation) -> list[list[str]]:
        """Return a cell for each name in each of `rows`, which are at `location`."""
        table = [split_cells(row, self.delimiter) for row in rows]
        for index, cells in enumerate(table):
            if not _has_same_width(self.names, cells):
                cause = f"wrong column count: {len(cells)} cells, but the header has {_get_width(self.names)}"
                raise location.make_error(index, cause)
        return [(cells + [""] * (len(self.names) - len(cells)))[: len(self.names)] for cells in table]

    def get_column_index(self, name: str) -> int:
        """Return the position of the column `name`, which must be the only one with that name."""
        if self.names.count(name) > 1:
            raise InputError(f"{self.path}: two columns are named {name}")
        return self.names.index(name)

    def is_row(self, line: str) -> bool:
        """Return whether `line`, which is below the header, is neither empty nor a comment."""
        return bool(line.strip(self.delimiter + _PADDING)) and not self._is_comment(line)

    def _is_comment(self, line: str) -> bool:
        if not line.lstrip(' "').startswith("#"):
            return False
        # A full row with a number is data, since spreadsheets write errors such as #DIV/0!.
        cells = split_cells(line, self.delimiter)
        return len(cells) != len(self.names) or not any(map(is_number, cells))


class _HeaderScore(NamedTuple):
    """How likely a line is to be the header, by the most important criterion first."""

    known_count: int
    precedes_numbers: bool
    has_delimiter: bool  # other than a space, which may also be part of a name
    name_count: int
    is_uncommented: bool


def find_text_table(path: Path, is_known: Callable[[str], bool], *, column_count: int = 0) -> TextTable:
    """Return the table in `path`. Its header has the most `is_known` names, or else precedes numbers.

    If the user has named `column_count` columns, it needs no header, and its names are then 0, 1 and so on.
    """
    first_lines = dict(islice(read_lines(path), MAX_HEADER_LINE))
    candidates = [
        candidate
        for delimiter in DELIMITERS
        for candidate in _score_headers(path, first_lines, delimiter, is_known)
    ]
    if candidates:
        return max(candidates, key=lambda candidate: candidate[0])[1]
    if column_count and (table := _find_unnamed_table(path, first_lines, column_count)):
        return table
    raise InputError(
        f"{path}: no header with column names above numbers in the first {MAX_HEADER_LINE} lines"
    )


def _find_unnamed_table(path: Path, lines: dict[int, str], column_count: int) -> TextTable | None:
    """Return the table that starts at the first of `lines` that holds only numbers, or None if none does."""
    for (number, line), delimiter in product(lines.items(), DELIMITERS):
        cells = split_cells(line, delimiter)
        # Above a wider table, a lone number is a title.
        if len(cells) >= min(column_count, 2) and all(map(is_number, cells)):
            return TextTable(path, delimiter, [str(index) for index in range(len(cells))], number - 1)
    return None


def _score_headers(
    path: Path, lines: dict[int, str], delimiter: str, is_known: Callable[[str], bool]
) -> Iterator[tuple[_HeaderScore, TextTable]]:
    """Yield those of `lines`, by number, that could be a header with this `delimiter`."""
    numbered = [(number, line) for number, line in lines.items() if line.strip(f"{delimiter} \t")]
    for index, (number, line) in enumerate(numbered):
        names = [remove_unit(cell) for cell in split_cells(line.lstrip("#"), delimiter)]
        if not any(names):
            continue
        next_line = next((text for _, text in numbered[index + 1 :] if not text.startswith("#")), "")
        precedes_numbers = _is_header_of(names, split_cells(next_line, delimiter))
        known_count, is_uncommented = sum(map(is_known, names)), not line.startswith("#")
        has_delimiter = delimiter != " " and len(names) > 1
        score = _HeaderScore(known_count, precedes_numbers, has_delimiter, len(names), is_uncommented)
        if precedes_numbers or known_count > 1:
            yield score, TextTable(path, delimiter, names, number)
        if known_count and precedes_numbers and is_uncommented:  # the remaining lines are rows
            return


def split_cells(line: str, delimiter: str) -> list[str]:
    """Return the cells of `line`. A `delimiter` that is a space may repeat."""
    if '"' not in line:
        return line.split(None if delimiter == " " else delimiter)
    return next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))


def _get_width(names: Sequence[str]) -> int:
    """Return the number of `names` without the empty ones that trailing delimiters add."""
    return next(index for index in range(len(names), 0, -1) if names[index - 1])


def _has_same_width(names: Sequence[str], cells: Sequence[str]) -> bool:
    return len(cells) >= _get_width(names) and not any(map(str.strip, cells[len(names) :]))


def _is_header_of(names: Sequence[str], cells: Sequence[str]) -> bool:
    """Return whether most `names` are not numbers, and `cells` is a row of their width that has a number."""
    is_row = _has_same_width(names, cells) and any(map(is_number, cells))
    return is_row and 2 * sum(map(is_number, names)) < len(names)
