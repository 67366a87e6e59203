"""Numbers in the cells of a text table, with a decimal point or a decimal comma."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from hepad.core.types import Array
from hepad.data.location import SourceLocation

_NUMBER = re.compile(
    r"[-+\N{MINUS SIGN}]?([.,]?\d([.,'\s]?\d)*[.,]?(e[-+]?\d+)?|nan|inf(inity)?)|true|false", re.IGNORECASE
)
_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_MISSING = ("", "na", "n/a", "#n/a", "<na>", "null", "none")
_BOOLEANS = {"true": "1", "false": "0"}


def is_number(cell: str) -> bool:
    """Return whether `cell` resembles a number or a boolean, with any decimal or thousands marks."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty or a usual marker of a missing value."""
    return cell.strip().lower() in _MISSING


def get_thousands_mark(delimiter: str | None) -> str:
    """Return the character that could group digits in a table with this `delimiter`."""
    return "." if delimiter == ";" else ","


def parse_columns(
    columns: Mapping[str, Sequence[str]], delimiter: str | None, location: SourceLocation
) -> Array:
    """Return `columns`, the cells at `location` in a table with this `delimiter`, as float64 rows."""
    require_unambiguous_marks(columns, delimiter, location)
    return np.stack([parse_numbers(name, cells, location) for name, cells in columns.items()])


def parse_numbers(
    name: str, cells: Sequence[str], location: SourceLocation, allow_missing: bool = False
) -> Array:
    """Return `cells`, of the column `name`, as float64. With `allow_missing`, a missing value is NaN."""
    values = np.empty(len(cells))
    for row, cell in enumerate(cells):
        try:
            values[row] = np.nan if allow_missing and is_missing(cell) else _parse_number(cell)
        except ValueError:
            quoted = repr(cell[:40]) if cell.strip() else "empty"
            raise location.make_error(row, f"{name} is {quoted}, but must be a plain number") from None
    return values


def parse_optional_number(cell: str) -> float:
    """Return the number in `cell`, or NaN if it holds anything else."""
    try:
        return _parse_number(cell)
    except ValueError:
        return np.nan


def _parse_number(cell: str) -> float:
    text = cell.strip().replace(",", ".").replace("\N{MINUS SIGN}", "-")
    return float(_BOOLEANS.get(text.lower(), text))


def require_unambiguous_marks(
    columns: Mapping[str, Sequence[str]], delimiter: str | None, location: SourceLocation
) -> None:
    """Raise if 1,234 in `columns` (or 1.234, if `delimiter` is a semicolon) could be read in two ways."""
    thousands = get_thousands_mark(delimiter)
    decimal = ",.".replace(thousands, "")
    texts = {name: " ".join(cells) for name, cells in columns.items()}
    marked = [name for name, text in texts.items() if thousands in text]
    words = (word for name in marked for word in texts[name].split() if thousands in word)
    if marked and (
        any(decimal in text for text in texts.values()) or all(map(_GROUPED_NUMBER.fullmatch, words))
    ):
        row, cell = next((row, cell) for row, cell in enumerate(columns[marked[0]]) if thousands in cell)
        cause = f"{marked[0]} is {cell[:40]!r}, where '{thousands}' may mark decimals or thousands"
        raise location.make_error(row, f"{cause}; save plain numbers with commas between them")
