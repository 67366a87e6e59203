"""From the dependent variables of a HEPData table to event counts, in bins of GeV."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.hepdata.roles import select_variables
from hepad.data.hepdata.variables import DependentVariable, Row, strip_markup
from hepad.data.location import SourceLocation, format_names
from hepad.data.text_numbers import parse_columns, parse_optional_number

logger = logging.getLogger(__name__)

_MISSING_VALUE = "-"
_GEV_PER_UNIT = {"mev": 1e-3, "gev": 1.0, "tev": 1e3}
_ERROR_ROUNDING = 0.02  # relative

_UNITS_FIELD = re.compile(r"\[([^\[]*)\]$")
# After a number, as in "sqrt(s) = 13 TeV", a unit belongs to that number.
_ENERGY_UNIT = re.compile(r"(?P<number>(?<![\w^])\d[\d.]*\s*)?(?<![a-z])(?P<unit>[mgt]ev)\b")
_PER_ENERGY = re.compile(
    r"(?:/|\bper\b)\s*\(?\s*(?P<width>[\d.]+)?\s*(?P<unit>[mgt]ev)\b"
    r"|(?P<inverse>[mgt]ev)\s*(?:\^|\*\*)?\s*\(?[-\u2212]1"
)
# A barn is no cross section where it is inverted, as in a luminosity of 139 fb^-1 or 139/fb.
_CROSS_SECTION = re.compile(
    r"(?<![a-z/])(?:[afpnm\u03bc]|mu)b\b(?!\s*(?:\^|\*\*)?\s*\(?[-\u2212]1)|cross.section|sigma\s*/|\(sig\)|^sig\b"
)
_DERIVATIVE = re.compile(r"\bd\s*\(?n\)?\s*/\s*d")


@dataclass(frozen=True)
class BinnedColumn:
    """The bins of a dependent variable that have a value. Edges in MeV or TeV are converted to GeV."""

    low: Array
    high: Array
    values: Array
    location: SourceLocation


def select_columns(
    path: Path, variables: Sequence[DependentVariable], selectors: Sequence[str]
) -> list[BinnedColumn]:
    """Return the bins of `select_variables(path, variables, selectors)`. They must hold event counts."""
    if not variables:
        raise InputError(f"{path}: no dependent variable")
    if not selectors and all(map(_is_cross_section, variables)):
        selectors = ["1"]  # no choice would help, so report the cross section
    return [_parse_column(path, variable) for variable in select_variables(path, variables, selectors)]


def _is_cross_section(variable: DependentVariable) -> bool:
    return _CROSS_SECTION.search(strip_markup(variable.header)) is not None


def _parse_column(path: Path, variable: DependentVariable) -> BinnedColumn:
    present = [index for index, row in enumerate(variable.rows) if row.value != _MISSING_VALUE]
    if not present:
        raise InputError(f"{path}: {variable.header} has no values")
    rows = variable.rows[present[0] : present[-1] + 1]
    numbers, low_cells, high_cells, value_cells, _ = zip(*rows, strict=True)
    location = SourceLocation(path, numbers, "line" if variable.delimiter else "bin")
    columns = {"low": low_cells, "high": high_cells, "the value": value_cells}
    low, high, values = parse_columns(columns, variable.delimiter, location)
    if (to_gev := _GEV_PER_UNIT[_find_axis_unit(path, variable.axis_header)]) != 1:
        low, high = (np.round(edge * to_gev, 9) for edge in (low, high))
    if _is_cross_section(variable):
        raise InputError(
            f"{path}: {variable.header} is a cross section, but a Poisson test needs event counts"
        )
    if _is_labelled_density(variable.header, high - low):
        if not _has_poisson_errors(rows, values):
            raise InputError(
                f"{path}: {variable.header} is a density, but a Poisson test needs event counts; "
                "scale each value by its bin's width, and save the columns low, high and observed"
            )
        logger.warning(
            "%s: reading %s as event counts: each error is the square root of its value",
            path,
            variable.header,
        )
    return BinnedColumn(low, high, values, location)


def _find_axis_unit(path: Path, header: str) -> str:
    """Return the energy unit in the units field of `header`, or else in its name, or else "gev"."""
    text = strip_markup(header)
    field = _UNITS_FIELD.search(text)
    matches = _ENERGY_UNIT.finditer(field[1] if field else text)
    units = sorted({match["unit"] for match in matches if not match["number"]})
    if len(units) > 1:
        raise InputError(
            f"{path}: {header} could be in {format_names(units)}; end it with its unit, as [GeV]"
        )
    return units[0] if units else "gev"


def _is_labelled_density(header: str, bin_widths: Array) -> bool:
    """Return whether `header` denotes a density other than events per bin."""
    text = strip_markup(header)
    if match := _PER_ENERGY.search(text):
        width = float(match["width"] or 1) * _GEV_PER_UNIT[match["unit"] or match["inverse"]]
        return not np.allclose(bin_widths, width, rtol=1e-4, atol=0)
    return _DERIVATIVE.search(text) is not None


def _has_poisson_errors(rows: Sequence[Row], values: Array) -> bool:
    """Return whether `values` are integers, and one uncertainty of `rows` is their square root.

    That of a density, n / width, is the root of its value divided by the root of the width.
    """
    filled = np.flatnonzero(values > 0).tolist()
    if not filled or (values != np.rint(values)).any():
        return False
    uncertainties = zip(*(map(parse_optional_number, rows[index].errors) for index in filled), strict=False)
    roots = np.sqrt(values[filled])
    return any(np.allclose(errors, roots, rtol=_ERROR_ROUNDING, atol=0) for errors in uncertainties)
