"""BumpHunter's scan of a fitted background, with toys that repeat the fit to first order."""

import math

import numpy as np
from scipy import special

from hepad.core.types import Array
from hepad.stats.fitting.solver import Solution
from hepad.stats.settings import BumpSettings
from hepad.stats.significance import PValue, estimate_tail_probability

_BATCH_SIZE = 250
_MAX_UNION_BOUND = 2.0  # above this, plain toys are more precise than conditional ones
_MAX_TOYS = 300_000


class WindowScan:
    """The windows `spans` of the fit `solution`. A toy has Gaussian counts and a new smooth correction."""

    def __init__(self, solution: Solution, spans: Array, seed: int) -> None:
        self.spans = spans
        self._rng = np.random.default_rng(seed)
        self._information = solution.information
        self._directions = solution.shifts * solution.information  # (parameter, bin): what the fit follows
        self._shifts = solution.shifts
        self._prior = solution.whiten_rows(np.diag(np.sqrt(solution.problem.precision)))
        followed = np.sum(self.sum_windows(self._directions.T) ** 2, axis=1)
        total = self.sum_windows(self._information)
        self._variance = np.maximum(total - followed, 1e-9 * total + 1e-12)

    def sum_windows(self, values: Array) -> Array:
        """Return the sum of `values`, whose first axis is the bins, in each window."""
        cumulative = np.cumulative_sum(values, axis=0, include_initial=True)
        return cumulative[self.spans[:, 1]] - cumulative[self.spans[:, 0]]

    def compute_significances(self, residual: Array) -> Array:
        """Return each window's signed significance, as a Poisson count with its variance and `residual`."""
        excess = self.sum_windows(residual)
        count = np.maximum(self._variance + excess, 0)
        return np.sign(excess) * np.sqrt(2 * np.maximum(special.kl_div(count, self._variance), 0))

    def draw_statistics(self, toy_count: int) -> Array:
        """Return -ln(lowest local p) of each of `toy_count` toys."""
        sizes = np.diff(np.r_[0:toy_count:_BATCH_SIZE, toy_count])
        maxima = [self._scan_residuals(self._draw_residuals(size)).max(axis=0) for size in sizes]
        return -special.log_ndtr(-np.concatenate(maxima))

    def compute_global_p(self, local: PValue, null_statistics: Array, settings: BumpSettings) -> PValue:
        """Return the probability that any window reaches `local`, given some toys' `null_statistics`."""
        estimate = estimate_tail_probability(null_statistics, -local.log_p)
        if settings.toys:
            return estimate
        if len(self.spans) * local.p < _MAX_UNION_BOUND:
            return self._estimate_from_conditional_toys(local, settings.precision)
        while estimate.relative_error > settings.precision:
            null_statistics = np.append(null_statistics, self.draw_statistics(len(null_statistics) // 2))
            estimate = estimate_tail_probability(null_statistics, -local.log_p)
        return estimate

    def _estimate_from_conditional_toys(self, local: PValue, precision: float) -> PValue:
        """Each toy is conditional on one random window reaching `local`.

        The union bound times the mean of 1 / (windows that reach it) is then unbiased.
        """
        threshold = -special.ndtri_exp(local.log_p)
        weights = np.zeros(0)
        error = math.inf
        bins = np.arange(len(self._information))[:, None]
        while error > precision and len(weights) < _MAX_TOYS:
            chosen = self._rng.integers(len(self.spans), size=_BATCH_SIZE)
            is_inside = (bins >= self.spans[chosen, 0]) & (bins < self.spans[chosen, 1])
            indicators = is_inside / np.sqrt(self._variance[chosen])
            residuals = self._draw_residuals(_BATCH_SIZE)
            z = -special.ndtri_exp(np.log1p(-self._rng.random(_BATCH_SIZE)) + local.log_p)
            responses = self._information[:, None] * indicators - self._directions.T @ (
                self._directions @ indicators
            )
            residuals += responses * (z - np.sum(indicators * residuals, axis=0))
            exceedance_counts = np.sum(self._scan_residuals(residuals) >= threshold, axis=0)
            weights = np.append(weights, 1 / np.maximum(exceedance_counts, 1))
            error = float(weights.std() / weights.mean() / math.sqrt(len(weights)))
        return PValue(min(local.log_p + math.log(len(self.spans) * weights.mean()), 0.0), error)

    def _draw_residuals(self, toy_count: int) -> Array:
        noise = self._rng.standard_normal((len(self._information), toy_count))
        noise *= np.sqrt(self._information)[:, None]
        prior_noise = self._prior @ self._rng.standard_normal((len(self._prior), toy_count))
        return noise - self._directions.T @ (self._shifts @ noise + prior_noise)

    def _scan_residuals(self, residuals: Array) -> Array:
        return self.sum_windows(residuals) / np.sqrt(self._variance)[:, None]
