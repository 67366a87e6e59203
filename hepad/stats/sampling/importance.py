"""Importance sampling, for a p-value that is too small for plain toys.

Each window gets tilted backgrounds under which it is about as extreme as the data's best. Toys come from a
mixture of those, are refitted and scanned like any other, and are weighted by (null probability) / (mixture
probability). The mean weight of those that exceed the data's statistic is an unbiased estimate of the global
p-value, for any tilts: they only set its variance.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from hepad.core.kernel import kernel
from hepad.core.types import Array
from hepad.stats.sampling.glm import (
    compute_moments,
    evaluate_model,
    maximise_likelihood,
    orthonormalise_basis,
    project_values,
)
from hepad.stats.sampling.toys import draw_counts
from hepad.stats.sampling.windows import Windows, compute_window_log_p, compute_window_moments, sum_windows
from hepad.stats.spectrum import Spectrum

_NEGLIGIBLE_LOG_RATIO = -11.0  # of a component to the highest; leaving one out of a sum raises the p-value


class _LinearisedFit(NamedTuple):
    """The fit of the null hypothesis, to first order in a toy's fluctuations."""

    link: Array
    mean: Array
    variance: Array
    basis: Array  # orthonormal under `variance`, so `basis @ (counts - mean)` is standard normal
    trials: Array


class _Components(NamedTuple):
    """Component c adds `coefficients[:, c] @ basis` to the link, and `heights[c]` inside its window."""

    coefficients: Array
    heights: Array
    window_indices: Array
    constants: Array  # ln(its fraction), less its gain in the log-partition function


class TiltedMixture:
    """Toys around `null_mean` in which one of `windows` has about the local p-value exp(`log_p`)."""

    def __init__(self, spectrum: Spectrum, null_mean: Array, windows: Windows, log_p: float) -> None:
        model = spectrum.linear_model
        self._windows = windows
        self._trials = model.trials
        basis = np.ones((1, len(null_mean))) if windows.sidebands else model.basis
        failures = self._trials - null_mean if len(self._trials) else 1.0
        self._link = np.log(np.maximum(null_mean, 1e-300)) - np.log(np.maximum(failures, 1e-300))
        variance = null_mean * failures / (np.maximum(self._trials, 1) if len(self._trials) else 1)
        self._basis = orthonormalise_basis(basis, variance)[0]
        null = _LinearisedFit(self._link, null_mean, variance, self._basis, self._trials)
        coefficients, heights, partitions, log_masses = _fit_tilts(null, windows, log_p)
        self.is_reachable = bool(np.isfinite(log_masses).any())
        kept = np.flatnonzero(log_masses > np.nanmax(log_masses, initial=-np.inf) + _NEGLIGIBLE_LOG_RATIO)
        log_fractions = special.log_softmax(log_masses[kept]) if self.is_reachable else log_masses[kept]
        self._fractions = np.exp(log_fractions)
        self._components = _Components(
            coefficients[kept].T.copy(),
            heights[kept],
            kept.astype(np.uint32),
            log_fractions - partitions[kept],
        )

    def draw_toys(self, count: int, rng: np.random.Generator) -> Array:
        """Return `count` rows of counts, each from a random component."""
        chosen = rng.choice(len(self._fractions), count, p=self._fractions)
        coefficients, heights, window_indices, _ = (field[..., chosen] for field in self._components)
        link = self._link + coefficients.T @ self._basis
        link += heights[:, None] * _make_indicators(self._windows, window_indices, link.shape[1])
        return draw_counts(
            self._trials * special.expit(link) if len(self._trials) else np.exp(link), self._trials, rng
        )

    def compute_log_weights(self, toys: Array) -> Array:
        """Return ln(null probability / mixture probability) of each row of `toys`."""
        return _compute_log_weights(toys, self._basis, self._windows, self._components)


@kernel
def _make_indicators(windows: Windows, chosen: Array, bins: int) -> Array:
    inside = np.zeros((len(chosen), bins))
    for k in range(len(chosen)):
        rows, columns = windows.bounds[chosen[k], 0], windows.bounds[chosen[k], 1]
        for row in range(rows[0], rows[1]):
            for column in range(columns[0], columns[1]):
                inside[k, row * windows.columns + column] = 1
    return inside


@kernel
def _find_threshold(
    mean: float, residual_variance: float, total: float, windows: Windows, log_p: float
) -> float:
    """The count nearest to the mean at which a window reaches `log_p`; negative if it never does."""
    sign, totals = 1 if windows.excess else -1, (total, total)
    near = math.floor(mean) if windows.excess else math.ceil(mean)
    far = near + sign
    while compute_window_log_p(float(far), mean, residual_variance, totals, windows) > log_p:
        if far <= 0 or far > 1e13:
            return -1.0
        near, far = far, max(far + 2 * (far - near), 0)
        if windows.sidebands and far >= total:
            far = int(total) - 1 if near < int(total) - 1 else -1
    while abs(far - near) > 1:
        middle = (near + far) // 2
        if compute_window_log_p(float(middle), mean, residual_variance, totals, windows) > log_p:
            near = middle
        else:
            far = middle
    return float(far)


@kernel
def _fit_tilts(null: _LinearisedFit, windows: Windows, log_p: float) -> tuple[Array, Array, Array, Array]:
    """For each window: the tilt's coefficients, height, change of the log-partition function, and log mass.

    The mass is roughly proportional to its part of the p-value.
    """
    terms, bins = null.basis.shape
    size = len(windows.bounds)
    partition = 0.0
    for i in range(bins):
        partition += compute_moments(null.link[i], null.trials, i)[2]
    expected, variance = compute_window_moments(null.basis, null.mean, null.variance, windows)
    coefficients = np.zeros((size, terms))
    heights = np.zeros(size)
    partitions = np.zeros(size)
    log_masses = np.full(size, -np.inf)
    for w in range(size):
        threshold = _find_threshold(expected[w], variance[w], null.mean.sum(), windows, log_p)
        if threshold < 0:
            continue
        basis = np.concatenate((null.basis, _make_indicators(windows, np.full(1, w, np.uint32), bins)))
        sums = project_values(basis, null.mean)
        sums[terms] = max(threshold, min(0.1, expected[w] / 2))
        value, tilt, mean, _ = maximise_likelihood(null.link, basis, null.trials, sums, np.zeros(terms + 1))
        log_masses[w] = -value - partition  # minus the tilt's KL divergence
        # From the tilt itself, so that the weights are exact even if its fit has not converged.
        heights[w] = tilt[terms]
        partitions[w] = evaluate_model(null.link, basis, null.trials, tilt, mean, np.empty(bins)) - partition
        for a in range(terms):
            coefficients[w, a] = tilt[a]
    return coefficients, heights, partitions, log_masses


@kernel
def _compute_log_weights(toys: Array, basis: Array, windows: Windows, components: _Components) -> Array:
    coefficients, heights, window_indices, constants = components
    log_weights, ratios = np.empty(len(toys)), np.empty(len(heights))
    for toy in range(len(toys)):
        counts, sums = sum_windows(toys[toy], windows), project_values(basis, toys[toy])
        for c in range(len(ratios)):
            ratios[c] = constants[c] + heights[c] * counts[window_indices[c]]
        for a in range(len(sums)):
            for c in range(len(ratios)):
                ratios[c] += coefficients[a, c] * sums[a]
        largest, total = ratios.max(), 0.0
        for ratio in ratios:
            if ratio > largest + _NEGLIGIBLE_LOG_RATIO:
                total += math.exp(ratio - largest)
        log_weights[toy] = -largest - math.log(total)
    return log_weights
