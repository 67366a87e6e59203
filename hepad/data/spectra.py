"""Binned spectra, from CSV files, HEPData tables or ROOT histograms."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.access import report_read_errors, retry_reading
from hepad.data.hepdata.columns import select_columns
from hepad.data.hepdata.csv_layout import is_hepdata_csv, read_csv_variables
from hepad.data.hepdata.variables import DependentVariable
from hepad.data.hepdata.yaml_layout import read_yaml_variables
from hepad.data.location import SourceLocation, format_names
from hepad.data.paths import parse_path
from hepad.data.spectrum_file import (
    MAX_STORED_BINS,
    SpectrumFile,
    merge_bins,
    require_bin_count,
    validate_spectrum,
)
from hepad.data.text_numbers import parse_columns
from hepad.data.text_table import TextTable, find_text_table

logger = logging.getLogger(__name__)

# The column names of each quantity of a text table, in lower case.
_COLUMN_NAMES = {
    "low": ("low",),
    "high": ("high",),
    "centre": ("centre", "center", "bin_centre", "bin_center", "mass", "m", "mjj"),
    "observed": ("observed", "counts", "count", "events", "entries"),
    "expected": ("expected",),
}
_EXPECTED_HEADER = (
    "a spectrum needs low, high and observed, equally spaced bin centres as mass and observed, "
    "or HEPData's LOW and HIGH bin edges"
)
_CENTRE_ROUNDING = 0.02  # relative to the bin width
_SOURCE_WITH_NAMES = re.compile(r"(?P<path>.*\.(root|ya?ml|[ct]sv|txt)):(?P<names>.*)", re.IGNORECASE)


def read_spectrum(source: str | Path, rebin: int = 1) -> SpectrumFile:
    """Return the spectrum at `source`, which is `FILE`, `FILE:DATA` or `FILE:DATA,BACKGROUND`.

    The file is a CSV table, a HEPData table as CSV or YAML, or a ROOT file. The names select histograms of a
    ROOT file, or dependent variables of a HEPData table. Raises InputError unless it holds event counts.
    Each `rebin` adjacent bins are merged.
    """
    path, names = parse_source(source)
    return merge_bins(path, _read_file(path, names), rebin)


@retry_reading
def _read_file(path: Path, names: list[str]) -> SpectrumFile:
    if path.suffix.lower() == ".root":
        from hepad.data.histograms import read_histogram  # imports uproot

        return read_histogram(path, names)
    if path.suffix.lower() in (".yaml", ".yml"):
        with report_read_errors(path, "HEPData YAML"):
            return _convert_hepdata(path, read_yaml_variables(path), names)
    with report_read_errors(path, "CSV"):
        if is_hepdata_csv(path):
            return _convert_hepdata(path, read_csv_variables(path), names)
        if names:
            raise InputError(f"{path}: not a HEPData table, so :{','.join(names)} selects nothing; remove it")
        return _read_csv(path)


def parse_source(source: str | Path) -> tuple[Path, list[str]]:
    """Return the file of `source`, and the names after its colon."""
    match = _SOURCE_WITH_NAMES.fullmatch(str(source))
    if not match or Path(source).is_file():
        return parse_path(source), []
    return parse_path(match["path"]), [name.strip() for name in match["names"].split(",") if name.strip()]


def _read_csv(path: Path) -> SpectrumFile:
    table = find_text_table(path, lambda name: any(name.lower() in names for names in _COLUMN_NAMES.values()))
    table = replace(table, names=[name.lower() for name in table.names])
    has_edges = "low" in table.names or "high" in table.names
    quantities = ["low", "high", "observed"] if has_edges else ["centre", "observed"]
    quantities += ["expected"] if "expected" in table.names else []
    indices = {quantity: _find_quantity(table, quantity) for quantity in quantities}
    rows, location = table.read_first_rows(MAX_STORED_BINS + 1)
    require_bin_count(path, len(rows))
    columns = {quantity: [row[index] for row in rows] for quantity, index in indices.items()}
    values = parse_columns(columns, table.delimiter, location)
    if has_edges:
        return validate_spectrum(location, *values)
    edges = _compute_edges(location, values[0])
    return validate_spectrum(location, edges[:-1], edges[1:], *values[1:])


def _find_quantity(table: TextTable, quantity: str) -> int:
    """Return the index of the column of `table` that is named `quantity`, or else has a synonym of it."""
    names = (
        [quantity]
        if quantity in table.names
        else [name for name in _COLUMN_NAMES[quantity] if name in table.names]
    )
    if not names:
        cause = f"no column {'low' if quantity == 'centre' else quantity}; found {format_names(table.names)}"
        raise InputError(f"{table.path}: {cause}; {_EXPECTED_HEADER}")
    if len(names) > 1:
        raise InputError(
            f"{table.path}: {quantity} could be any of {format_names(names)}; rename one to {quantity}"
        )
    return table.get_column_index(names[0])


def _compute_edges(location: SourceLocation, centres: Array) -> Array:
    """Return the edges of the bins with these `centres`, which determine them only if equally spaced."""
    if len(centres) < 2:
        raise InputError(f"{location.path}: one bin centre gives no width; {_EXPECTED_HEADER}")
    location.require(np.isfinite(centres), "the bin centre", centres, "but must be a finite number")
    steps = np.diff(centres)
    location.require(
        np.append(True, steps > 0), "the bin centre", centres, "but must be above the previous one"
    )
    is_regular = np.append(True, np.isclose(steps, np.median(steps), rtol=_CENTRE_ROUNDING, atol=0))
    location.require(
        is_regular, "the bin centre", centres, "so the bins are unequal; give low and high edges"
    )
    half_width = steps.mean() / 2
    return np.linspace(centres[0] - half_width, centres[-1] + half_width, len(centres) + 1)


def _convert_hepdata(path: Path, variables: list[DependentVariable], selectors: list[str]) -> SpectrumFile:
    data, *backgrounds = select_columns(path, variables, selectors)
    require_bin_count(path, len(data.values))
    spectrum = validate_spectrum(data.location, data.low, data.high, data.values)
    if not backgrounds:
        return spectrum
    (background,) = backgrounds
    # Either variable may lack values at its ends, as where a fit starts above the first bin.
    has_background, has_data = np.isin(data.low, background.low), np.isin(background.low, data.low)
    low, high = data.low[has_background], data.high[has_background]
    if not (len(low) and np.array_equal(high, background.high[has_data])):
        raise InputError(f"{path}: the data and the background have different bins")
    if not has_background.all():
        logger.warning(
            "%s: using only the bins from %g to %g, which have a background", path, low[0], high[-1]
        )
    numbers = np.array(background.location.numbers)[has_data].tolist()
    location = SourceLocation(path, numbers, background.location.noun)
    return validate_spectrum(location, low, high, data.values[has_background], background.values[has_data])
