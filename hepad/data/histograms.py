"""The 1D histograms of a ROOT file: a named one with its background, or all that match a glob."""

from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from hepad.core.errors import InputError
from hepad.data.access import report_read_errors, retry_reading
from hepad.data.location import SourceLocation, format_names
from hepad.data.root_file import list_objects, open_root
from hepad.data.spectrum_file import (
    SpectrumFile,
    is_same_binning,
    merge_bins,
    require_bin_count,
    require_histogram_count,
    validate_spectrum,
)


def read_histogram(path: Path, names: list[str]) -> SpectrumFile:
    """Return the histogram of the data, and of any background, that `names` select from the file `path`."""
    with report_read_errors(path, "ROOT"), open_root(path) as file:
        data_name, *background_names = _select_histograms(path, names, _list_histograms(path, file))
        spectrum = _convert_histograms(path, file[data_name], [file[name] for name in background_names])
    return replace(spectrum, name=data_name)


@retry_reading
def read_matching_histograms(path: Path, glob: str, rebin: int = 1) -> dict[str, SpectrumFile | InputError]:
    """Return each histogram of the file `path` that matches `glob`, or the reason that it is no spectrum."""
    spectra: dict[str, SpectrumFile | InputError] = {}
    with report_read_errors(path, "ROOT"), open_root(path) as file:
        available = _list_histograms(path, file)
        names = [glob] if glob in available else [name for name in available if fnmatchcase(name, glob)]
        if not names:
            raise InputError(f"{path}: no histogram matches {glob}; found {format_names(available)}")
        require_histogram_count(len(names))
        for name in names:
            try:
                spectra[name] = merge_bins(path, _convert_histograms(path, file[name], []), rebin)
            except InputError as error:
                spectra[name] = InputError(str(error).removeprefix(f"{path}: "))
    return spectra


def _list_histograms(path: Path, file: Any) -> list[str]:
    if not (names := list_objects(file, "TH1*")):
        raise InputError(
            f"{path}: no one-dimensional histogram; found {format_names(file.keys(cycle=False))}"
        )
    return names


def _convert_histograms(path: Path, data: Any, backgrounds: list[Any]) -> SpectrumFile:
    edges = data.axis().edges()
    require_bin_count(path, len(edges) - 1)
    for background in backgrounds:
        if not is_same_binning(edges, background.axis().edges()):
            raise InputError(f"{path}: the histograms {data.name}, {background.name} have different bins")
    location = SourceLocation(path, range(1, len(edges)), "bin")
    contents = (histogram.values().astype(float) for histogram in (data, *backgrounds))
    spectrum = validate_spectrum(location, edges[:-1], edges[1:], *contents)
    _require_unweighted(location, data)
    return spectrum


def _select_histograms(path: Path, names: list[str], available: list[str]) -> list[str]:
    listing = format_names(available)
    if len(names or available) > (2 if names else 1):
        raise InputError(
            f"{path}: of the histograms {listing}, name FILE:DATA or FILE:DATA,BACKGROUND, "
            "or search them all with 'FILE:*'"
        )
    for name in names:
        if name.partition(";")[0] not in available:
            raise InputError(f"{path}: no one-dimensional histogram named {name}; found {listing}")
    return names or available


def _require_unweighted(location: SourceLocation, histogram: Any) -> None:
    variances = histogram.variances()
    valid = np.isclose(variances, histogram.values(), rtol=1e-4) | (variances == 0)
    location.require(
        valid, "the sum of squared weights", variances, "not the count: the data must be unweighted"
    )
