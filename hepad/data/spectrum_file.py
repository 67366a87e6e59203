"""A binned spectrum as it is read from any file: its validation, its limits and its rebinning."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.location import SourceLocation

MAX_BINS = 2000  # after rebinning
MAX_STORED_BINS = 200_000
MAX_HISTOGRAMS = 20_000  # in one search
MAX_COUNT = 10**9  # in one stored bin


@dataclass(frozen=True)
class SpectrumFile:
    """Adjacent bins in ascending order: n + 1 edges, n counts, and the background if the file has one."""

    edges: Array
    observed: Array
    expected: Array | None
    name: str | None = None  # of a histogram


def merge_bins(path: Path | str, spectrum: SpectrumFile, group_size: int) -> SpectrumFile:
    """Return `spectrum`, from `path`, with each `group_size` bins summed; the last group may be smaller.

    Raises `InputError` if more than `MAX_BINS` remain.
    """
    bin_count = len(spectrum.observed)
    starts = np.arange(0, bin_count, group_size)
    if len(starts) > MAX_BINS:
        advice = f"merge them with --rebin {-(-bin_count // MAX_BINS)} or more"
        raise InputError(f"{path}: more than the limit of {MAX_BINS} bins; {advice}")
    return replace(
        spectrum,
        edges=np.append(spectrum.edges[starts], spectrum.edges[-1]),
        observed=np.add.reduceat(spectrum.observed, starts),
        expected=None if spectrum.expected is None else np.add.reduceat(spectrum.expected, starts),
    )


def require_bin_count(path: Path, bin_count: int) -> None:
    """Raise `InputError` unless the file `path` has between 1 and `MAX_STORED_BINS` bins."""
    if not bin_count:
        raise InputError(f"{path}: no bins")
    if bin_count > MAX_STORED_BINS:
        raise InputError(f"{path}: more than the limit of {MAX_STORED_BINS:,} bins before rebinning")


def require_histogram_count(count: int) -> None:
    """Raise `InputError` unless one search can take `count` histograms."""
    if not 0 < count <= MAX_HISTOGRAMS:
        raise InputError(f"{count:,} histograms, but a search takes from 1 to {MAX_HISTOGRAMS:,}")


def is_same_binning(first: Array, second: Array) -> bool:
    """Return whether the edges `first` and `second` are equal up to rounding."""
    return first.shape == second.shape and bool(_compare_edges(first, second, np.diff(first).min()).all())


def _compare_edges(first: Array, second: Array, width: Array) -> Array:
    """Return whether each pair of edges is equal up to rounding, relative to the bin `width`."""
    return np.abs(first - second) <= 1e-4 * width


def validate_spectrum(
    location: SourceLocation, low: Array, high: Array, observed: Array, expected: Array | None = None
) -> SpectrumFile:
    """Return the bins from `low` to `high` with their counts, or raise `InputError` if one is invalid."""
    for name, edge in (("low", low), ("high", high)):
        location.require(np.isfinite(edge), name, edge, "but must be a finite number")
    location.require(high > low, "high", high, "but must lie above low")
    is_sorted = np.append(True, low[1:] >= low[:-1])
    location.require(is_sorted, "low", low, "below the previous bin's: the bins are unsorted")
    previous = np.append(low[0], high[:-1])
    adjacent = _compare_edges(low, previous, high - low)
    location.require(adjacent | (low > previous), "low", low, "inside the previous bin: the bins overlap")
    location.require(adjacent, "low", low, "beyond the previous bin's end: the bins leave a gap")
    for name, values in (("observed", observed), ("expected", expected)):
        if values is not None:
            location.require(~(values < 0), name, values, "but counts cannot be negative")
            location.require(values <= MAX_COUNT, name, values, f"but must be a number up to {MAX_COUNT:,}")
    counts = location.convert_to_integers("observed", observed, MAX_COUNT)
    return SpectrumFile(np.append(low, high[-1]), counts, expected)
