"""The dependence between the jets that the strata leave, measured in control regions of the data."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from hepad.analysis.pair_model import KINEMATIC_CLASS_COUNT
from hepad.core.types import Array
from hepad.search.independence.counting import SUM_COUNT
from hepad.search.independence.levels import CUTS, LEVEL_COUNT, TAG_RATES

_CONTROL_DEPTH = 3  # a cut's control region has the sums of levels that fail it by at most this
_MIN_ERROR = 0.05
_MAX_ERROR = 1.0
_EXTRAPOLATION_ERROR = 0.25  # of ln(factor)
_WIDESPREAD_FRACTION = 0.04  # of all pairs of tags; a signal reaches fewer
_MAX_WIDESPREAD_PAIRS = 2000  # a sample of this size measures the quantile well enough
_SIDEBAND_DISTANCES = (2, 4)  # from a window, in slices; the nearest slice holds a peak's tail
_SIDEBAND_PRIOR_EVENTS = 3.0  # so that a few events in a peak's tails are no non-closure
_MAX_SHRINKAGE = 2.0  # of a measurement towards its family's mean, in standard deviations

_MARGINS = np.arange(SUM_COUNT) - np.array(
    [cut.get_min_sums(np.arange(KINEMATIC_CLASS_COUNT)) for cut in CUTS]
).reshape(len(CUTS), -1, 1)
# Both are (cut, kinematic class, sum of levels). A sum below 2 means that a jet has no tag.
SIGNAL_REGIONS = _MARGINS >= 0
CONTROL_REGIONS = (_MARGINS < 0) & (_MARGINS >= -_CONTROL_DEPTH) & (np.arange(SUM_COUNT) >= 2)


class NonClosure(NamedTuple):
    """The true background over that of independent jets."""

    factor: Array
    relative_error: Array

    def raise_factor(self, lower_limit: Array) -> NonClosure:
        """Return the non-closure with a factor of at least `lower_limit`, and any rise as error."""
        factor = np.maximum(self.factor, lower_limit)
        error = np.hypot(self.relative_error, np.log(factor / self.factor))
        return NonClosure(factor, np.minimum(error, _MAX_ERROR))


def measure_non_closure(observed: Array, expected: Array, families: Array) -> NonClosure:
    """Return the non-closure, given the control regions' `observed` and `expected`, as (pair, cut).

    A correlation shows at many jet masses and a signal at few, so each measurement is shrunk towards the
    mean of its family in `families`, as far as the spread within that family allows.
    """
    ratios, variances = np.empty_like(observed), np.empty_like(observed)
    for family in np.unique(families):
        rows = families == family
        ratios[rows], variances[rows] = _shrink_ratios(observed[rows], expected[rows])
    ratios = np.maximum(ratios, 1)
    exponents = _compute_extrapolation_exponents()
    log_factor = exponents * np.log(ratios)
    variance = _MIN_ERROR**2 + exponents**2 * variances / ratios**2 + (_EXTRAPOLATION_ERROR * log_factor) ** 2
    return NonClosure(np.exp(log_factor), np.minimum(np.sqrt(variance), _MAX_ERROR))


def measure_widespread_factor(observed: Array, expected: Array) -> Array:
    """Return, for each cut, a ratio of `observed` to `expected` that 4% of the pairs of tags exceed.

    Both are the counts in the signal regions, as (pair, cut). Statistical fluctuations give at most 1.
    """
    rows = slice(None, None, 1 + len(observed) // _MAX_WIDESPREAD_PAIRS)
    lower_limits = np.nan_to_num(special.gammaincinv(observed[rows].astype(float), _WIDESPREAD_FRACTION))
    factors = np.quantile(lower_limits / (expected[rows] + 1e-9), 1 - _WIDESPREAD_FRACTION, axis=0)
    # A tighter cut has too few events to show a correlation, and no less of it than a looser one.
    is_looser = (SIGNAL_REGIONS[:, None] <= SIGNAL_REGIONS).all(axis=(2, 3))
    return (is_looser * factors).max(axis=1)


def measure_sideband_factor(observed: Array, expected: Array, windows: Array) -> Array:
    """Return a lower limit on the non-closure in `windows`, from the side bands of the same cut.

    The last axis of `observed` and `expected` is the slice. See `MassSlices` for `windows`.
    """
    slices = np.arange(observed.shape[-1])
    distances = np.maximum(windows[..., :1] - slices, slices + 1 - windows[..., 1:])
    is_sideband = (distances >= _SIDEBAND_DISTANCES[0]) & (distances <= _SIDEBAND_DISTANCES[1])
    observed, expected = ((counts * is_sideband).sum(axis=-1) for counts in (observed, expected))
    return (observed - np.sqrt(observed) + _SIDEBAND_PRIOR_EVENTS) / (expected + _SIDEBAND_PRIOR_EVENTS)


def _shrink_ratios(observed: Array, expected: Array) -> tuple[Array, Array]:
    """Return the empirical Bayes estimate of `observed` over `expected` in one family, and its variance."""
    total = expected.sum(axis=0) + 1
    mean = (observed.sum(axis=0) + 1) / total
    scatter = ((observed - mean * expected) ** 2 - observed).sum(axis=0)
    spread = np.maximum(scatter, 0) / ((expected**2).sum(axis=0) + 1)
    ratios = (observed + 1) / (expected + 1)
    variances = np.maximum(ratios, 1) / (expected + 1)
    weights = spread / (spread + mean / (expected + 1))
    shrunk = np.maximum(mean + weights * (ratios - mean), ratios - _MAX_SHRINKAGE * np.sqrt(variances))
    return shrunk, weights * variances + mean / total


def _compute_extrapolation_exponents() -> Array:
    """Return, for each cut, ln of the non-closure in its signal region over that in its control region.

    Under a Gaussian copula that logarithm is proportional to the product of the jets' normal ranks.
    """
    rates = np.r_[TAG_RATES, 0]
    fractions = -np.diff(rates)
    rank_integrals = -np.diff(stats.norm.pdf(stats.norm.isf(rates)))
    sums = np.add.outer(*[np.arange(1, LEVEL_COUNT)] * 2).ravel()
    products, weights = (
        np.bincount(sums, np.outer(values, values).ravel()) for values in (rank_integrals, fractions)
    )
    signal, control = (
        (regions @ products).sum(axis=1) / (regions @ weights).sum(axis=1)
        for regions in (SIGNAL_REGIONS, CONTROL_REGIONS)
    )
    return signal / control
