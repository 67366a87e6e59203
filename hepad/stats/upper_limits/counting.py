"""The one-bin counting experiment that stands for a likelihood-ratio test, and its exact Poisson CLs.

The asymptotic formulae take the test statistic's distribution from a Gaussian measurement. Taking it from a
Poisson count gives the same at high counts, and is exact for one bin or for no background.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from hepad.core.types import Array

_MIN_LOG_RATIO = 1e-3  # of (signal + background) / background; below it the count is Gaussian
_MAX_LOG_RATIO = 50.0
_MIN_PROBABILITY = 1e-250


class CountingExperiment(NamedTuple):
    """A Poisson count, which may be fractional, with the mean `background` or `background + signal`."""

    signal: float
    background: float
    # The part of the observed count's probability that belongs to the tail: all of it if the test statistic
    # is discrete, and half if it is continuous.
    tie_fraction: float = 1.0

    @classmethod
    def from_hypotheses(
        cls,
        *,
        background: Array,
        alternative: Array,
        constraint_variance: float,
        asimov_statistic: float,
        counts: Array,
    ) -> CountingExperiment:
        """Return the experiment equivalent to the test of the bin means `alternative` against `background`.

        Without a signal, the two log-likelihood ratios have the same mean, `asimov_statistic` / 2, and the
        same variance, to which the constraint terms add `constraint_variance`. The data `counts` determine
        how discrete the statistic is.
        """
        weights = np.log(alternative / background)  # of one event in the log-likelihood ratio
        variance = weights**2 @ background + constraint_variance
        log_ratio = _solve_log_ratio(asimov_statistic / 2 / variance)
        equivalent_background = asimov_statistic / 2 / (math.expm1(log_ratio) - log_ratio)
        # The characteristic function at the frequency of the typical weight is 1 for a lattice distribution.
        information = weights * (alternative - background)
        typical_weight = np.abs(weights) @ information / information.sum()
        discreteness = math.exp(-counts @ (1 - np.cos(2 * np.pi * weights / typical_weight)))
        signal = equivalent_background * math.expm1(log_ratio)
        return cls(signal, equivalent_background, (1 + discreteness) / 2)

    def solve_count(self, statistic: float) -> float:
        """Return the count at which q~ is `statistic`. It is negative if no count gives one as large."""
        mean = self.background + self.signal
        if statistic >= 2 * special.kl_div(self.background, mean):
            return (self.signal - statistic / 2) / self._log_ratio
        return optimize.brentq(
            lambda count: 2 * special.kl_div(count, mean) - statistic, self.background, mean
        )

    def compute_quantile(self, probability: float) -> float:
        """Return the background's count at the cumulative `probability`, interpolated between integers."""
        shape = special.gdtrib(1, 1 - probability, self.background)  # at which gammaincc is `probability`
        return max(float(shape) - 0.5, 0)

    def compute_log_cls(self, count: float) -> float:
        """Return ln(CLs) for an observed `count`."""
        null_tail = self._compute_lower_tail(count, self.background) if count > 0 else 0
        if null_tail < _MIN_PROBABILITY:  # CLs is then the likelihood ratio
            return count * self._log_ratio - self.signal
        tail = self._compute_lower_tail(count, self.background + self.signal)
        return math.log(max(tail / null_tail, _MIN_PROBABILITY))

    @property
    def _log_ratio(self) -> float:
        return math.log1p(self.signal / self.background)

    def _compute_lower_tail(self, count: float, mean: float) -> float:
        below, up_to = special.gammaincc([count, count + 1], mean)
        return float(below + self.tie_fraction * (up_to - below))


def _solve_log_ratio(mean_over_variance: float) -> float:
    """Return ln(1 + signal / background) of the counting experiment with this `mean_over_variance`."""

    def compute_moment_ratio(log_ratio: float) -> float:
        return (math.expm1(log_ratio) - log_ratio) / log_ratio**2

    bounds = _MIN_LOG_RATIO, _MAX_LOG_RATIO
    lowest, highest = map(compute_moment_ratio, bounds)
    target = min(max(mean_over_variance, lowest), highest)
    return optimize.brentq(lambda log_ratio: math.log(compute_moment_ratio(log_ratio) / target), *bounds)
