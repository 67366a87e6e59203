"""Compiled maximum-likelihood fits of a few free parameters, fast enough to repeat in every toy."""

import math
from typing import NamedTuple

import numpy as np

from hepad.core.kernel import inline_kernel, kernel
from hepad.core.types import Array

_MAX_DELTA_RATIO = 1e-3  # of successive Newton steps with the same Hessian


class LinearModel(NamedTuple):
    """link(expected) = offset + coefficients @ basis, where the coefficients of the fit to the data are 0."""

    offset: Array
    basis: Array  # (term, bin); no terms at all means a background that is known
    trials: Array  # of each bin if its count is binomial; empty if it is Poisson


@inline_kernel
def compute_moments(link: float, trials: Array, i: int) -> tuple[float, float, float]:
    """Return the mean, variance and log-partition function of bin `i` at the value `link`."""
    if len(trials) == 0:
        mean = math.exp(link)
        return mean, mean, mean
    p = 1 / (1 + math.exp(-link))
    return (
        trials[i] * p,
        trials[i] * p * (1 - p),
        trials[i] * (max(link, 0) + math.log1p(math.exp(-abs(link)))),
    )


@kernel
def project_values(basis: Array, values: Array) -> Array:
    """Return `basis @ values`."""
    out = np.zeros(len(basis))
    for a in range(len(basis)):
        for i in range(len(values)):
            out[a] += basis[a, i] * values[i]
    return out


@kernel
def orthonormalise_basis(basis: Array, variance: Array) -> tuple[Array, Array]:
    """Return rows Q that are orthonormal under the weights `variance`, and L with Q = L @ `basis`."""
    rows, mixing = basis.copy(), np.eye(len(basis))
    weighted = np.empty(len(variance))
    for a in range(len(basis)):
        norm = 0.0
        for i in range(len(variance)):
            norm += rows[a, i] ** 2 * variance[i]
        scale = 1 / math.sqrt(norm) if norm > 1e-14 else 0.0  # an empty row is cleared
        for i in range(len(variance)):
            rows[a, i] *= scale
            weighted[i] = rows[a, i] * variance[i]
        for c in range(a + 1):
            mixing[a, c] *= scale
        for b in range(a + 1, len(basis)):
            overlap = 0.0
            for i in range(len(variance)):
                overlap += rows[b, i] * weighted[i]
            for i in range(len(variance)):
                rows[b, i] -= overlap * rows[a, i]
            for c in range(a + 1):
                mixing[b, c] -= overlap * mixing[a, c]
    return rows, mixing


@inline_kernel
def evaluate_model(
    offset: Array, basis: Array, trials: Array, coefficients: Array, mean: Array, variance: Array
) -> float:
    """Fill `mean` and `variance` for these `coefficients`, and return the log-partition function."""
    partition = 0.0
    for i in range(len(offset)):
        mean[i] = offset[i]
    for a in range(len(basis)):
        coefficient = coefficients[a]
        for i in range(len(offset)):
            mean[i] += coefficient * basis[a, i]
    for i in range(len(offset)):
        mean[i], variance[i], bin_partition = compute_moments(mean[i], trials, i)
        partition += bin_partition
    return partition


@inline_kernel
def _compute_newton_step(mixing: Array, gradient: Array, step: Array) -> float:
    """Fill `step`, for the inverse Hessian `mixing.T @ mixing`, and return its expected change of 2 ln L."""
    delta_chi2 = 0.0
    for a in range(len(step)):
        pull, step[a] = 0.0, 0.0
        for b in range(a + 1):
            pull += mixing[a, b] * gradient[b]
        for b in range(a + 1):
            step[b] += pull * mixing[a, b]
        delta_chi2 += pull * pull
    return delta_chi2


@kernel
def maximise_likelihood(
    offset: Array, basis: Array, trials: Array, sums: Array, start: Array
) -> tuple[float, Array, Array, Array]:
    """Fit counts with `basis` @ counts = `sums`, from `start`.

    Returns (log-likelihood, coefficients, mean, variance). The first omits the terms that are constant.
    """
    terms = len(basis)
    mean, variance = np.empty(len(offset)), np.empty(len(offset))
    best, coefficients, step, gradient = -np.inf, start.copy(), np.zeros(terms), np.empty(terms)
    mixing, previous_delta = basis, 0.0
    for _ in range(200):
        value = -evaluate_model(offset, basis, trials, coefficients, mean, variance)
        for a in range(terms):
            value += coefficients[a] * sums[a]
        if not value >= best - 1e-13 * abs(best):  # the step overshot, so halve it
            for a in range(terms):
                step[a] /= 2
                coefficients[a] -= step[a]
            previous_delta = 0.0
            continue
        best = value
        for a in range(terms):
            fitted = 0.0
            for i in range(len(mean)):
                fitted += basis[a, i] * mean[i]
            gradient[a] = sums[a] - fitted
        # The Hessian costs more than the rest of a step, so it is kept while the steps shrink quickly.
        delta_chi2 = _compute_newton_step(mixing, gradient, step) if previous_delta else np.inf
        if delta_chi2 > _MAX_DELTA_RATIO * previous_delta:
            mixing = orthonormalise_basis(basis, variance)[1]
            delta_chi2 = _compute_newton_step(mixing, gradient, step)
        if delta_chi2 < 1e-6:
            break
        previous_delta = delta_chi2
        for a in range(terms):
            coefficients[a] += step[a]
    return best, coefficients, mean, variance


@kernel
def refit_model(model: LinearModel, counts: Array) -> tuple[Array, Array]:
    """Fit `model` to `counts`, and return each bin's mean and variance."""
    sums = project_values(model.basis, counts)
    _, _, mean, variance = maximise_likelihood(
        model.offset, model.basis, model.trials, sums, np.zeros(len(sums))
    )
    return mean, variance
