"""Compiled maximum-likelihood fits of counts whose log (or log-odds) is linear in the parameters.

Every fitted background of a spectrum has this form, so one Newton solver refits them all in toys.
"""

import math
from typing import NamedTuple

import numpy as np

from hepad.core.kernel import inline_kernel, kernel
from hepad.core.types import Array

# A further term must gain this much log-likelihood: a likelihood-ratio test at p = 0.16.
TERM_PENALTY = 1.0
_MAX_GAIN_RATIO = 1e-3  # of successive Newton steps with the same Hessian


class Model(NamedTuple):
    """link(expected) = offset + coefficients @ basis[:terms], with `terms` chosen by the data."""

    offset: Array
    basis: Array  # (term, bin); no terms at all means a background that is known
    trials: Array  # of each bin if its count is binomial; empty if it is Poisson
    min_terms: int
    start: Array  # row n: the initial values of a fit with n terms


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
    """Fill `step`, for the inverse Hessian `mixing.T @ mixing`, and return its expected gain in 2 ln L."""
    gain = 0.0
    for a in range(len(step)):
        pull, step[a] = 0.0, 0.0
        for b in range(a + 1):
            pull += mixing[a, b] * gradient[b]
        for b in range(a + 1):
            step[b] += pull * mixing[a, b]
        gain += pull * pull
    return gain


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
    mixing, previous_gain = basis, 0.0
    for _ in range(200):
        value = -evaluate_model(offset, basis, trials, coefficients, mean, variance)
        for a in range(terms):
            value += coefficients[a] * sums[a]
        if not value >= best - 1e-13 * abs(best):  # the step overshot, so halve it
            for a in range(terms):
                step[a] /= 2
                coefficients[a] -= step[a]
            previous_gain = 0.0
            continue
        best = value
        for a in range(terms):
            fitted = 0.0
            for i in range(len(mean)):
                fitted += basis[a, i] * mean[i]
            gradient[a] = sums[a] - fitted
        # The Hessian costs more than the rest of a step, so it is kept while the gain falls quickly.
        gain = _compute_newton_step(mixing, gradient, step) if previous_gain else np.inf
        if gain > _MAX_GAIN_RATIO * previous_gain:
            mixing = orthonormalise_basis(basis, variance)[1]
            gain = _compute_newton_step(mixing, gradient, step)
        if gain < 1e-6:
            break
        previous_gain = gain
        for a in range(terms):
            coefficients[a] += step[a]
    return best, coefficients, mean, variance


@kernel
def refit_model(model: Model, counts: Array) -> tuple[int, Array, Array]:
    """Fit `counts` with every order of `model`, and choose one. Returns (terms, mean, variance)."""
    sums = project_values(model.basis, counts)
    lowest, highest = model.min_terms, len(model.basis)
    best, upper_bound, chosen = -np.inf, np.inf, (0, counts, counts)
    # The lowest order comes first, then the others downwards: each bounds the likelihood of the next.
    for index in range(highest - lowest + 1):
        terms = highest + 1 - index if index else lowest
        if upper_bound - TERM_PENALTY * terms <= best:
            continue
        start = model.start[terms, :terms]
        value, _, mean, variance = maximise_likelihood(
            model.offset, model.basis[:terms], model.trials, sums, start
        )
        if index and np.isfinite(value):
            upper_bound = value
        if value - TERM_PENALTY * terms > best:
            best, chosen = value - TERM_PENALTY * terms, (terms, mean, variance)
    return chosen


@kernel
def fit_extra_terms(model: Model, counts: Array, extra: Array) -> tuple[float, Array, Array, int]:
    """Fit `counts` with the rows of `extra` added to every order of `model`, and choose the order.

    Returns (penalised log-likelihood, coefficients of `extra`, mean, terms of `model`).
    """
    basis, extra_count = np.concatenate((extra, model.basis)), len(extra)
    sums = project_values(basis, counts)
    best, result = -np.inf, (-np.inf, np.zeros(extra_count), counts, 0)
    for terms in range(model.min_terms, len(model.basis) + 1):
        start = np.concatenate((np.zeros(extra_count), model.start[terms, :terms]))
        value, fitted, mean, _ = maximise_likelihood(
            model.offset, basis[: len(start)], model.trials, sums, start
        )
        if value - TERM_PENALTY * terms > best:
            best = value - TERM_PENALTY * terms
            result = best, fitted[:extra_count], mean, terms
    return result
