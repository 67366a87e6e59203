"""The dependent variables of a HEPData table, as text, whichever layout they come from."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hepad.core.errors import InputError
from hepad.data.location import format_names


class Row(NamedTuple):
    """The cells of one bin. `number` is its line in a CSV file, or its position from 1 in a YAML file."""

    number: int
    low: str
    high: str
    value: str
    errors: list[str]  # the upward ones


@dataclass(frozen=True)
class DependentVariable:
    """One dependent variable of a HEPData table, with its bins."""

    header: str  # "NAME [UNITS]"
    qualifiers: tuple[str, ...]
    axis_header: str
    rows: list[Row]
    delimiter: str | None  # None for YAML


def make_dimension_error(path: Path, axis_headers: list[str]) -> InputError:
    """Return the error for a table in `path` whose independent variables are `axis_headers`."""
    return InputError(f"{path}: a spectrum has one independent variable; found {format_names(axis_headers)}")


def strip_markup(text: str) -> str:
    """Return `text` in lower case, without LaTeX's delimiters, font commands and spacing commands."""
    text = re.sub(r"\\(?:mathrm|text|rm)|[${}]", "", unicodedata.normalize("NFKC", text).lower())
    return re.sub(r"\\[,;! ]?|~", " ", text).strip()
