"""`hepad.bumphunt`: the search in one binned spectrum. It imports neither pandas nor torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hepad.core.errors import InputError
from hepad.core.parallel import get_core_count
from hepad.core.types import Array, Interval
from hepad.stats.result import SpectrumSearch
from hepad.stats.search import search_counts, search_spectrum
from hepad.stats.settings import COLLISION_ENERGY, BumpSettings
from hepad.stats.spectrum import known_background


def bumphunt(
    edges: Any,
    observed: Any = None,
    expected: Any = None,
    *,
    energy: float | None = COLLISION_ENERGY,
    resolution: float | None = None,
    mask: Sequence[Any] = (),
    seed: int = 0,
    threads: int | None = None,
    **scan: Any,
) -> SpectrumSearch:
    """Search one spectrum, and return every excess with its checks.

    Args:
        edges: The bin edges; or a 1D histogram of the data (`hist`, uproot or any other UHI object), in which
            case the next argument or `expected` is the background.
        observed: The count in each bin.
        expected: The known background in each bin, as an array or a histogram. Without it, one is fitted.
        energy: The collision energy for the dijet function; None to use only the local side-band model.
        resolution: Sigma over mass, which sets the window widths of the local side-band model.
        mask: One (low, high) interval or several, to keep out of every fit and test.
        seed: The seed of the toys.
        threads: The number of threads; by default, one for each core.
        **scan: Fields of `BumpSettings`.
    """
    scan = {key: value.item() if isinstance(value, np.generic) else value for key, value in scan.items()}
    settings = BumpSettings.validate_config(scan)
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
    for name, value in (("energy", energy), ("resolution", resolution)):
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"{name} must be a positive number; got {value}")
    masks, seed, threads = _parse_masks(mask), int(seed), int(threads or get_core_count())
    if expected is None:
        return search_counts(
            edges,
            observed,
            settings,
            energy=energy,
            resolution=resolution,
            masks=masks,
            seed=seed,
            threads=threads,
        )
    spectrum = known_background(edges, observed, expected)
    return search_spectrum(spectrum, settings, masks=masks, seed=seed, threads=threads)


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
