"""`hepad.bumphunt`: the search in binned spectra. For a single one, it imports neither pandas nor torch."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hepad.core.errors import InputError
from hepad.core.parallel import get_core_count
from hepad.core.types import Array, Interval
from hepad.data.location import SourceLocation
from hepad.data.spectrum_file import SpectrumFile, merge_bins, require_histogram_count, validate_spectrum
from hepad.search.spectrum_options import SpectrumOptions
from hepad.stats.result import SpectrumSearch
from hepad.stats.settings import COLLISION_ENERGY, BumpSettings

if TYPE_CHECKING:
    from hepad.search.hunt import Hunt


def bumphunt(
    edges: Any,
    observed: Any = None,
    expected: Any = None,
    *,
    energy: float | None = COLLISION_ENERGY,
    resolution: float | None = None,
    mask: Sequence[Any] = (),
    rebin: int = 1,
    seed: int = 0,
    threads: int | None = None,
    **scan: Any,
) -> SpectrumSearch | Hunt:
    """Search one spectrum or many, and return every excess with its checks.

    Args:
        edges: The bin edges; or a 1D histogram of the data (`hist`, uproot or any other UHI object), in which
            case the next argument or `expected` is the background. A mapping of names to histograms, or to
            (edges, observed) pairs, searches them all and returns a `Hunt`; `expected` is then a mapping.
        observed: The count in each bin.
        expected: The known background in each bin, as an array or a histogram. Without it, one is fitted.
        energy: The collision energy for the dijet function; None for an exponential in its place.
        resolution: Sigma over mass, which sets the narrowest window over a fitted background.
        mask: One (low, high) interval or several, to keep out of every fit and test.
        rebin: The number of adjacent bins to merge.
        seed: The seed of the toys.
        threads: The number of threads, or of processes for many spectra; by default, one for each core.
        **scan: Fields of `BumpSettings`.
    """
    options = parse_options(energy, resolution, mask, seed, **scan)
    threads = int(threads or get_core_count())
    if not isinstance(rebin, int | np.integer) or rebin < 1:
        raise InputError(f"rebin must be a positive integer; got {rebin!r}")
    if isinstance(edges, Mapping):
        from hepad.search.histograms import search_histograms

        spectra = _convert_mapping(edges, observed if expected is None else expected, rebin)
        return search_histograms(spectra, options, threads)
    return options.search_bins(_convert_spectrum(edges, observed, expected, rebin), threads)


def parse_options(
    energy: float | None = COLLISION_ENERGY,
    resolution: float | None = None,
    mask: Sequence[Any] = (),
    seed: int = 0,
    **scan: Any,
) -> SpectrumOptions:
    """Return the validated arguments of `bumphunt` that apply to every spectrum."""
    scan = {key: value.item() if isinstance(value, np.generic) else value for key, value in scan.items()}
    for name, value in (("energy", energy), ("resolution", resolution)):
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"{name} must be a positive number; got {value}")
    settings = BumpSettings.validate_config(scan)
    return SpectrumOptions(settings, energy, resolution, tuple(_parse_masks(mask)), int(seed))


def _convert_mapping(
    histograms: Mapping[Any, Any], backgrounds: Any, rebin: int
) -> dict[str, SpectrumFile | InputError]:
    """Return each of `histograms` with its entry of `backgrounds`, or the reason that it is no spectrum."""
    require_histogram_count(len(histograms))
    if backgrounds is not None and not (
        isinstance(backgrounds, Mapping) and all(key in histograms for key in backgrounds)
    ):
        raise InputError("with a mapping of histograms, the background is a mapping with their names")
    spectra: dict[str, SpectrumFile | InputError] = {}
    for name, histogram in histograms.items():
        is_pair = isinstance(histogram, tuple | list) and len(histogram) == 2
        edges, observed = histogram if is_pair else (histogram, None)
        try:
            spectra[str(name)] = _convert_spectrum(edges, observed, (backgrounds or {}).get(name), rebin)
        except InputError as error:
            spectra[str(name)] = error
    return spectra


def _convert_spectrum(edges: Any, observed: Any, expected: Any, rebin: int) -> SpectrumFile:
    """Return the arrays of the arguments of `bumphunt`, any of which may be a histogram."""
    if _is_histogram(edges):
        if observed is not None and expected is not None:
            raise InputError("with a histogram of the data, give the background once")
        expected = expected if observed is None else observed
        edges, observed = _get_edges("the data", edges), edges
    elif observed is None:
        raise InputError("give `observed` with `edges`, or a histogram in place of both")
    if _is_histogram(observed):
        variances = observed.variances()
        observed = _get_values("observed", observed, edges)
        if variances is not None and variances.any() and not np.allclose(variances, observed, rtol=1e-4):
            raise InputError("the histogram of the data has weights; it must hold unweighted counts")
    if _is_histogram(expected):
        expected = _get_values("expected", expected, edges)
    if rebin == 1:
        return SpectrumFile(edges, observed, expected)
    if any(np.shape(values) != (len(edges) - 1,) for values in (observed, expected) if values is not None):
        raise InputError(f"{len(edges)} edges need {len(edges) - 1} counts")
    arrays = [
        np.asarray(values, float)
        for values in (edges[:-1], edges[1:], observed, expected)
        if values is not None
    ]
    location = SourceLocation("the spectrum", range(1, len(edges)), "bin")
    return merge_bins(location.path, validate_spectrum(location, *arrays), rebin)


def _is_histogram(value: Any) -> bool:
    return hasattr(value, "axes") and hasattr(value, "variances")


def _get_edges(name: str, histogram: Any) -> Array:
    if len(histogram.axes) != 1 or histogram.axes[0].traits.discrete:
        raise InputError(f"{name} must be a histogram with one continuous axis")
    axis = histogram.axes[0]
    return np.array([axis[0][0], *(axis[index][1] for index in range(len(axis)))], float)


def _get_values(name: str, histogram: Any, edges: Array) -> Array:
    histogram_edges = _get_edges(name, histogram)
    tolerance = 1e-4 * np.diff(histogram_edges).min()
    if np.shape(edges) != histogram_edges.shape or not np.allclose(edges, histogram_edges, 0, tolerance):
        raise InputError(f"the histogram `{name}` has other bin edges than the data")
    return np.asarray(histogram.values(), float)


def _parse_masks(mask: Sequence[Any]) -> list[Interval]:
    try:
        limits = np.array(mask, float, ndmin=2)
        return [Interval(low, high) for low, high in limits.tolist()] if limits.size else []
    except TypeError, ValueError:
        raise InputError(f"mask must be a (low, high) pair or a list of them; got {mask!r}") from None
