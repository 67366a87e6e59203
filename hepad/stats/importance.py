"""Importance sampling, for a p-value that is too small for plain toys.

Each window gets tilted backgrounds under which it is about as extreme as the data's best. Toys come from a
mixture of those, are refitted and scanned like any other, and are weighted by (null probability) / (mixture
probability). The mean weight of those that exceed the data's statistic is an unbiased estimate of the global
p-value, for any tilts: they only set its variance.

A toy's significance depends on the order that its fit chooses, and that on the pulls of the optional terms.
So a window has a tilt for each order and each sign of that order's last pull. It moves the pulls to their
mean among such toys as exceed the statistic, in the linearised fit.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from hepad.core.kernel import inline_kernel, kernel
from hepad.core.types import Array
from hepad.stats.glm import (
    TERM_PENALTY,
    Model,
    compute_moments,
    evaluate_model,
    maximise_likelihood,
    orthonormalise_basis,
    project_values,
    refit_model,
)
from hepad.stats.spectrum import Spectrum
from hepad.stats.toys import draw_counts
from hepad.stats.windows import Windows, compute_window_log_p, compute_window_moments, sum_windows

_NODE_COUNT = 1024  # of the Monte Carlo integral over the pulls of the optional terms
_NODE_SCALE = 1.5  # the standard deviation of the nodes
_UNMOVED_LOG_WEIGHT = math.log(0.006)  # of tilts that move no pull; all other nodes have 1 in total
_NEGLIGIBLE_LOG_RATIO = -11.0  # of a component to the highest; leaving one out of a sum raises the p-value


class _LinearisedFit(NamedTuple):
    """The fit of the null hypothesis, to first order in a toy's fluctuations."""

    link: Array
    mean: Array
    variance: Array
    basis: Array  # orthonormal under `variance`, so `basis @ (counts - mean)` is standard normal
    pulls: Array  # of each term, in counts equal to `mean`; its gain in ln L is half the square


class _Nodes(NamedTuple):
    """Weighted values of the terms' pulls, at all of which the fit chooses `terms` terms."""

    terms: int
    pulls: Array  # (node, term)
    log_weights: Array


class _Components(NamedTuple):
    """Component c adds `coefficients[:, c] @ basis` to the link, and `heights[c]` inside its window."""

    coefficients: Array
    heights: Array
    window_indices: Array
    constants: Array  # ln(its fraction), less its gain in the log-partition function


class TiltedMixture:
    """Toys around `null_mean` in which one of `windows` has about the local p-value exp(`log_p`)."""

    def __init__(self, spectrum: Spectrum, null_mean: Array, windows: Windows, log_p: float) -> None:
        model, self._windows, self._trials = spectrum.model, windows, spectrum.model.trials
        basis = np.ones((1, len(null_mean))) if windows.sidebands else model.basis
        failures = self._trials - null_mean if len(self._trials) else 1.0
        self._link = np.log(np.maximum(null_mean, 1e-300)) - np.log(np.maximum(failures, 1e-300))
        variance = null_mean * failures / (np.maximum(self._trials, 1) if len(self._trials) else 1)
        self._basis = orthonormalise_basis(basis, variance)[0]
        min_terms, pulls = len(basis) if windows.sidebands else model.min_terms, np.zeros(len(basis))
        fitted = slice(spectrum.terms)
        pulls[min_terms:] = (
            self._basis[min_terms:] * variance @ (model.start[spectrum.terms, fitted] @ basis[fitted])
        )
        null = _LinearisedFit(self._link, null_mean, variance, self._basis, pulls)
        node_sets = list(_list_nodes(pulls, min_terms))
        # The linearisation fails in bins with few events, so each order also gets tilts that move no pull.
        for terms in range(spectrum.terms, len(basis) + 1) if min_terms < len(basis) else ():
            node_sets.append(_Nodes(terms, pulls[None, :terms].copy(), np.full(1, _UNMOVED_LOG_WEIGHT)))
        tilts = [
            _fit_tilts(
                null,
                model._replace(basis=model.basis[: nodes.terms], min_terms=nodes.terms),
                nodes,
                windows,
                log_p,
            )
            for nodes in node_sets
        ]
        coefficients, heights, partitions, log_masses = map(np.concatenate, zip(*tilts, strict=True))
        self.is_reachable = bool(np.isfinite(log_masses).any())
        kept = np.flatnonzero(log_masses > np.nanmax(log_masses, initial=-np.inf) + _NEGLIGIBLE_LOG_RATIO)
        log_fractions = special.log_softmax(log_masses[kept]) if self.is_reachable else log_masses[kept]
        self._fractions, window_indices = (
            np.exp(log_fractions),
            (kept % len(windows.bounds)).astype(np.uint32),
        )
        self._components = _Components(
            coefficients[kept].T.copy(), heights[kept], window_indices, log_fractions - partitions[kept]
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


def _list_nodes(null_pulls: Array, min_terms: int) -> Iterator[_Nodes]:
    """Yield nodes for normal pulls around `null_pulls`: by the chosen order and its last pull's sign."""
    optional_count = len(null_pulls) - min_terms
    shifts = np.random.default_rng(0).normal(
        0, _NODE_SCALE, (_NODE_COUNT if optional_count else 1, optional_count)
    )
    log_weights = special.log_softmax(np.sum(shifts**2, axis=1) * (_NODE_SCALE**-2 - 1) / 2)
    optional_pulls = null_pulls[min_terms:] + shifts
    gains = np.pad(optional_pulls**2 / 2 - TERM_PENALTY, [(0, 0), (1, 0)]).cumsum(axis=1)
    chosen = gains.argmax(axis=1)
    last_pulls = np.pad(optional_pulls, [(0, 0), (1, 0)])[np.arange(len(chosen)), chosen]
    groups, pulls = chosen * np.sign(last_pulls), np.pad(optional_pulls, [(0, 0), (min_terms, 0)])
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        yield _Nodes(min_terms + int(chosen[rows[0]]), pulls[rows], log_weights[rows])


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


@inline_kernel
def _compute_deviance(excess: float, variance: float, windows: Windows) -> float:
    """Approximately -ln of the probability of a residual beyond `excess`, at a Poisson `variance`."""
    if excess <= 0 if windows.excess else excess >= 0:
        return 0.0
    count = max(variance + excess, 1e-300)
    return count * math.log(count / variance) - excess


@kernel
def _integrate_pulls(
    nodes: _Nodes, slopes: Array, excess: float, variance: float, windows: Windows
) -> tuple[float, Array]:
    """ln P(`nodes`, and a window's residual is beyond `excess`), and the mean pulls given that.

    The residual is `slopes @ pulls` of the terms that the fit leaves out, plus noise of this `variance`.
    """
    weights, pulls = np.empty(len(nodes.pulls)), np.zeros(len(slopes))
    for node in range(len(weights)):
        noise = excess
        for a in range(nodes.terms, len(slopes)):
            noise -= slopes[a] * nodes.pulls[node, a]
        weights[node] = nodes.log_weights[node] - _compute_deviance(noise, variance, windows)
    largest, total = weights.max(), 0.0
    for node in range(len(weights)):
        weight = math.exp(weights[node] - largest)
        total += weight
        for a in range(len(pulls)):
            pulls[a] += weight * nodes.pulls[node, a]
    for a in range(len(pulls)):
        pulls[a] /= total
    return largest + math.log(total), pulls


@kernel
def _compute_shortfall(
    model: Model, counts: Array, indicator: Array, windows: Windows, log_p: float
) -> float:
    """By how much ln p of the window of this `indicator` exceeds `log_p`, after an exact fit to `counts`."""
    terms, mean, variance = refit_model(model, counts)
    count, expected, residual_variance = 0.0, 0.0, 0.0
    for i in range(len(counts)):
        count += indicator[i] * counts[i]
        expected += indicator[i] * mean[i]
        residual_variance += indicator[i] * variance[i]
    rows = orthonormalise_basis(model.basis[:terms], variance)[0]
    for slope in project_values(rows, indicator * variance):
        residual_variance -= slope**2
    window_log_p = compute_window_log_p(count, expected, residual_variance, (0.0, 0.0), windows)
    return max(window_log_p - log_p, 0.0)


@kernel
def _fit_tilts(
    null: _LinearisedFit, model: Model, nodes: _Nodes, windows: Windows, log_p: float
) -> tuple[Array, Array, Array, Array]:
    """For each window: the tilt's coefficients, height, gain in log-partition and log mass.

    The mass is roughly proportional to its part of the p-value. `model` has the order of `nodes` alone.
    """
    terms, bins, size, partition = nodes.pulls.shape[1], len(null.mean), len(windows.bounds), 0.0
    for i in range(bins):
        partition += compute_moments(null.link[i], model.trials, i)[2]
    expected, variance = compute_window_moments(null.basis[: nodes.terms], null.mean, null.variance, windows)
    coefficients, heights = np.zeros((size, len(null.basis))), np.zeros(size)
    partitions, log_masses = np.zeros(size), np.full(size, -np.inf)
    for w in range(size):
        threshold = _find_threshold(expected[w], variance[w], null.mean.sum(), windows, log_p)
        if threshold < 0:
            continue
        indicator = _make_indicators(windows, np.full(1, w, np.uint32), bins)
        slopes, noise_variance = project_values(null.basis[:terms], indicator[0] * null.variance), variance[w]
        for a in range(nodes.terms, terms):
            noise_variance -= slopes[a] ** 2
        noise, noise_variance = threshold - expected[w], max(noise_variance, 1e-12)
        log_mass, pulls = _integrate_pulls(nodes, slopes, noise, noise_variance, windows)
        basis = np.concatenate((null.basis[:terms], indicator))
        sums = project_values(basis, null.mean)
        for a in range(terms):
            shift = pulls[a] - null.pulls[a]
            sums[a] += shift
            log_mass += shift**2 / 2
            sums[terms] += slopes[a] * shift
            if a >= nodes.terms:
                noise -= slopes[a] * pulls[a]
        sums[terms] = max(sums[terms] + noise, min(0.1, expected[w] / 2))
        value, tilt, mean, _ = maximise_likelihood(null.link, basis, model.trials, sums, np.zeros(terms + 1))
        # The exact KL divergence of the tilt takes the place of the linearised one.
        log_masses[w] = log_mass + _compute_deviance(noise, noise_variance, windows) - value - partition
        if len(model.basis) > 1:
            log_masses[w] -= _compute_shortfall(model, mean, indicator[0], windows, log_p)
        # From the tilt itself, so that the weights are exact even if its fit has not converged.
        heights[w] = tilt[terms]
        partitions[w] = evaluate_model(null.link, basis, model.trials, tilt, mean, np.empty(bins)) - partition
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
