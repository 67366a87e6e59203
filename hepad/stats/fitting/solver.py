"""Newton's method for counts whose link is linear in parameters with Gaussian priors."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import lapack

from hepad.core.errors import Unsupported
from hepad.core.types import Array

_TOLERANCE = 1e-4  # of -2 ln L
_MAX_ITERATIONS = 100
_MIN_BIN_VARIANCE = 1e-16  # below this, rounding would dominate a shift's chi-square
_MAX_LINK = 60.0
_MAX_OVERSHOOT = 8.0
_FIRST_STEP_VARIANCE = 0.02
_JITTER = 1e-13  # of the Hessian's diagonal, which keeps it positive definite despite rounding


class FitError(Unsupported):
    """A fit did not converge."""


class Problem(NamedTuple):
    """link = offset + coefficients @ rows + a separate Gaussian shift of each bin."""

    offset: Array
    rows: Array  # (parameter, bin)
    precision: Array  # of each coefficient's prior, whose mean is 0
    bin_variance: Array  # of each bin's shift
    trials: Array  # of each bin if its count is binomial, and the link its log-odds; empty if it is Poisson
    weights: Array  # of each bin's log-likelihood: 0 if it is masked, or 1 over the dispersion


@dataclass(frozen=True)
class Solution:
    """The maximum of the posterior, and its quadratic approximation."""

    problem: Problem
    coefficients: Array
    link: Array
    mean: Array
    loss: float  # the deviance plus the priors' chi-square
    variance: Array  # of each count, times its weight
    residual: Array  # the count less `mean`, times its weight
    cholesky: Array  # the lower factor of the coefficients' information

    @cached_property
    def information(self) -> Array:
        """What each bin tells of its link, given that it also has a shift."""
        return self.variance / (1 + self.variance * self.problem.bin_variance)

    @cached_property
    def shifts(self) -> Array:
        """The independent changes of the link at one standard deviation of the fit, as (parameter, bin)."""
        return self.whiten_rows(self.problem.rows)

    def compute_log_volume(self, count: int) -> float:
        """Return ln det of the information on the first `count` coefficients, with the others profiled."""
        if not count:
            return 0.0
        others = self.cholesky[count:]
        return float(2 * np.log(self.cholesky.diagonal()).sum() - np.linalg.slogdet(others @ others.T)[1])

    def compute_leverage(self) -> Array:
        """Return the fraction of each bin's fluctuation that the fit follows."""
        retained = 1 / (1 + self.variance * self.problem.bin_variance)
        return 1 - retained * (1 - self.information * np.sum(self.shifts**2, axis=0))

    def whiten_rows(self, rows: Array) -> Array:
        """Return `rows`, which has one for each coefficient, combined so as to have independent errors."""
        return lapack.dtrtrs(self.cholesky, rows, lower=True)[0] if len(rows) else rows


def compute_mean(link: Array, trials: Array) -> Array:
    """Return the expected count at each value of `link`. See `Problem` for `trials`."""
    return trials * special.expit(link) if len(trials) else np.exp(np.minimum(link, _MAX_LINK))


def compute_variance(mean: Array, trials: Array) -> Array:
    """Return the variance of counts with this `mean`. See `Problem` for `trials`."""
    return mean * (1 - mean / np.maximum(trials, 1e-300)) if len(trials) else mean


def compute_deviances(counts: Array, mean: Array, trials: Array) -> Array:
    """Return each bin's -2 ln L of `mean`, relative to a mean equal to `counts`."""
    deviances = special.kl_div(counts, mean + 1e-300)
    if len(trials):
        deviances += special.kl_div(trials - counts, trials - mean + 1e-300)
    return 2 * deviances


def solve_problem(problem: Problem, counts: Array, start: Array | None = None) -> Solution:
    """Fit `problem` to `counts`, from the link `start` if given. Raises `FitError` unless it converges."""
    offset, rows, precision, bin_variance, trials, weights = problem
    inverse_bin_variance = 1 / np.maximum(bin_variance, _MIN_BIN_VARIANCE)
    link = _estimate_link(counts, trials) if start is None else start
    mean = compute_mean(link, trials)
    coefficients = np.zeros(len(rows))
    loss = math.inf
    for _ in range(_MAX_ITERATIONS):
        variance = weights * compute_variance(mean, trials)
        if (
            loss == math.inf
        ):  # the first step has no line search, so it must stay near the start in empty bins
            variance += weights * _FIRST_STEP_VARIANCE
        residual = weights * (counts - mean)
        # The bins' shifts are eliminated from the normal equations, and solved for afterwards.
        retained = 1 / (1 + variance * bin_variance)
        gradient = retained * (residual + variance * (link - offset - coefficients @ rows))
        information = retained * variance
        cholesky = _factorise_hessian(rows, information, precision)
        step = rows @ gradient - precision * coefficients
        step = lapack.dpotrs(cholesky, step, lower=True)[0] if len(rows) else step
        shifts = bin_variance * (gradient - information * (step @ rows))
        link_step = offset + (coefficients + step) @ rows + shifts - link
        if loss == math.inf and start is not None and _is_overshoot(link + link_step, counts, problem):
            return solve_problem(problem, counts)
        if loss < math.inf and variance @ link_step**2 + precision @ step**2 < _TOLERANCE:
            return Solution(problem, coefficients, link, mean, loss, variance, residual, cholesky)
        for _ in range(_MAX_ITERATIONS):
            new_coefficients = coefficients + step
            new_link = link + link_step
            mean = compute_mean(new_link, trials)
            shifts = new_link - offset - new_coefficients @ rows
            new_loss = (
                weights @ compute_deviances(counts, mean, trials)
                + precision @ new_coefficients**2
                + inverse_bin_variance @ shifts**2
            )
            if new_loss <= loss + _TOLERANCE:
                break
            step = step / 2
            link_step = link_step / 2
        coefficients = new_coefficients
        link = new_link
        loss = float(new_loss)
    raise FitError(f"the background fit did not converge in {_MAX_ITERATIONS} iterations")


def _estimate_link(counts: Array, trials: Array) -> Array:
    return np.log(counts + 0.5) - (np.log(trials - counts + 0.5) if len(trials) else 0)


def _is_overshoot(link: Array, counts: Array, problem: Problem) -> bool:
    """Newton's method descends an exponential by only 1 a step, so a start from the counts is then faster."""
    excess = link - _estimate_link(counts, problem.trials)
    return bool(np.any(excess[problem.weights > 0] > _MAX_OVERSHOOT))


def _factorise_hessian(rows: Array, information: Array, precision: Array) -> Array:
    hessian = (rows * information) @ rows.T
    if not len(rows):
        return hessian
    hessian.flat[:: len(rows) + 1] *= 1 + _JITTER
    hessian.flat[:: len(rows) + 1] += precision
    cholesky, status = lapack.dpotrf(hessian, lower=True)
    if status:
        raise FitError("the information matrix of the background fit is singular")
    return cholesky
