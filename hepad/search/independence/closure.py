"""The dependence between the jets that the strata leave, measured in control regions of the data."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from hepad.analysis.pair_model import KINEMATIC_CLASS_COUNT
from hepad.core.types import Array
from hepad.search.independence.counting import SUM_COUNT
from hepad.search.independence.levels import CUTS, LEVEL_COUNT, TAG_RATES
from hepad.search.independence.strata import MassSlices

_CONTROL_DEPTH = 3  # a cut's control region has the sums of levels that fail it by at most this
_MIN_ERROR = 0.05
_MAX_ERROR = 1.0
_EXTRAPOLATION_ERROR = 0.25  # of ln(factor)
_WIDESPREAD_FRACTION = 0.04  # of all pairs of tags; a signal reaches fewer
_MAX_WIDESPREAD_PAIRS = 2000  # a sample of this size measures the quantile well enough
_TAIL_SLICES = 1  # on each side of a peak's window
_SIDEBAND_SLICES = 3  # beyond each tail
_SIDEBAND_PRIOR_EVENTS = 3.0  # so that a few events in a peak's tails are no non-closure
_MAX_SHRINKAGE = 2.0  # of a measurement towards its family's mean, in standard deviations

_MARGINS = np.arange(SUM_COUNT) - np.array(
    [cut.get_min_sums(np.arange(KINEMATIC_CLASS_COUNT)) for cut in CUTS]
).reshape(len(CUTS), -1, 1)
# Both are (cut, kinematic class, sum of levels). A sum below 2 means that a jet has no tag.
SIGNAL_REGIONS = _MARGINS >= 0
CONTROL_REGIONS = (_MARGINS < 0) & (_MARGINS >= -_CONTROL_DEPTH) & (np.arange(SUM_COUNT) >= 2)


class RegionCounts(NamedTuple):
    """Counts in the signal and in the control regions, each as (pair of tags, cut, slice)."""

    signal: Array
    control: Array


class NonClosure(NamedTuple):
    """The true background over that of independent jets."""

    factor: Array
    relative_error: Array

    def raise_factor(self, lower_limit: Array) -> NonClosure:
        """Return the non-closure with a factor of at least `lower_limit`, and any rise as error."""
        factor = np.maximum(self.factor, lower_limit)
        error = np.hypot(self.relative_error, np.log(factor / self.factor))
        return NonClosure(factor, np.minimum(error, _MAX_ERROR))


class ClosureModel:
    """The non-closure of any test, from the counts `observed` and `expected` of pairs in these `families`.

    With `needs_sidebands`, it is also no less than that in the side bands of the test's own signal region.
    """

    def __init__(
        self,
        observed: RegionCounts,
        expected: RegionCounts,
        families: Array,
        slices: MassSlices,
        needs_sidebands: bool,
    ) -> None:
        self._observed = observed
        self._expected = expected
        self._families = np.unique(families, return_inverse=True)[1]
        self._priors = _fit_family_priors(
            observed.control.sum(axis=2), expected.control.sum(axis=2), self._families
        )
        self._exponents = _compute_extrapolation_exponents()
        distances = slices.compute_distances()
        # A correlation changes slowly with mass, so the controls of a narrow window can leave out its peak.
        self._is_control = (distances > _TAIL_SLICES) | ~slices.is_narrow[:, None]
        is_sideband = (distances > _TAIL_SLICES) & (distances <= _TAIL_SLICES + _SIDEBAND_SLICES)
        self._is_sideband = is_sideband & needs_sidebands
        rows = slice(None, None, 1 + len(families) // _MAX_WIDESPREAD_PAIRS)
        self._widespread_factors = _measure_widespread_factors(
            *(counts.signal[rows] @ self._is_control.T for counts in (observed, expected))
        )

    def measure_non_closure(self, pairs: Array | int, cuts: Array | int, windows: Array | int) -> NonClosure:
        """Return the non-closure of the tests with the indices `pairs`, `cuts` and `windows`."""
        counts = self._observed, self._expected
        controls = (np.vecdot(entry.control[pairs, cuts], self._is_control[windows]) for entry in counts)
        sidebands = (np.vecdot(entry.signal[pairs, cuts], self._is_sideband[windows]) for entry in counts)
        ratio, variance = _shrink_ratio(self._priors[:, self._families[pairs], cuts], *controls)
        log_factor = self._exponents[cuts] * np.log(ratio)
        variance = self._exponents[cuts] ** 2 * variance / ratio**2
        error = np.sqrt(variance + _MIN_ERROR**2 + (_EXTRAPOLATION_ERROR * log_factor) ** 2)
        lower_limit = np.maximum(
            self._widespread_factors[cuts, windows], _measure_sideband_factor(*sidebands)
        )
        return NonClosure(np.exp(log_factor), error).raise_factor(lower_limit)

    def get_typical_factors(self, pairs: slice) -> Array:
        """Return (pair, cut): roughly the factor for `pairs`, from the mean of each one's family."""
        return self._priors[0, self._families[pairs]] ** self._exponents


def _fit_family_priors(observed: Array, expected: Array, families: Array) -> Array:
    """Return (3, family, cut): the mean of `observed` over `expected`, its variance, and the true spread.

    The counts are (pair, cut), and `families` numbers each pair's family from 0. The spread is a variance.
    """

    def sum_by_family(values: Array) -> Array:
        return np.column_stack([np.bincount(families, column) for column in values.T])

    total = sum_by_family(expected) + 1
    mean = np.maximum((sum_by_family(observed) + 1) / total, 1)
    # Deficits do not count: `expected` is too high for two tags that a jet can have at once.
    excesses = np.maximum(observed - mean[families] * expected, 0)
    scatter = sum_by_family(2 * excesses**2 - mean[families] * expected)
    return np.stack([mean, mean / total, np.maximum(scatter, 0) / (sum_by_family(expected**2) + 1)])


def _shrink_ratio(prior: Array, observed: Array, expected: Array) -> tuple[Array, Array]:
    """Return the empirical Bayes estimate of `observed` over `expected`, at least 1, and its variance.

    A correlation shows at many jet masses and a signal at few, so the ratio is shrunk towards the mean of its
    family, as far as the spread in the `prior` allows.
    """
    mean, mean_variance, spread = prior
    ratio = (observed + 1) / (expected + 1)
    variance = np.maximum(ratio, 1) / (expected + 1)
    weight = spread / (spread + mean / (expected + 1))
    shrunk = np.maximum(mean + weight * (ratio - mean), ratio - _MAX_SHRINKAGE * np.sqrt(variance))
    return np.maximum(shrunk, 1), weight * variance + mean_variance


def _measure_widespread_factors(observed: Array, expected: Array) -> Array:
    """Return (cut, window): a ratio of `observed` to `expected` that `_WIDESPREAD_FRACTION` of pairs exceed.

    Both are (pair, cut, window). Each ratio is a lower confidence limit, so fluctuations give at most 1.
    """
    counts = np.maximum(observed, 1)
    cube_root = 1 - 1 / (9 * counts) - stats.norm.isf(_WIDESPREAD_FRACTION) / (3 * np.sqrt(counts))
    lower_limits = observed * cube_root**3  # Wilson and Hilferty's approximation
    factors = np.quantile(lower_limits / (expected + 1e-9), 1 - _WIDESPREAD_FRACTION, axis=0)
    # A tighter cut has too few events to show a correlation, and no less of it than a looser one.
    is_looser = (SIGNAL_REGIONS[:, None] <= SIGNAL_REGIONS).all(axis=(2, 3))
    return (is_looser[..., None] * factors).max(axis=1)


def _measure_sideband_factor(observed: Array, expected: Array) -> Array:
    """Return a lower limit on the non-closure, from the counts `observed` and `expected` in side bands."""
    return (observed - np.sqrt(observed) + _SIDEBAND_PRIOR_EVENTS) / (expected + _SIDEBAND_PRIOR_EVENTS)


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
