"""Thresholds on a score that keep the same fraction of events at every mass."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from hepad.core.types import Array, Interval

_DEGREE = 3
_SMOOTHING = 0.02  # of the check loss, for scores on a standard normal scale


@dataclass(frozen=True)
class FlatThreshold:
    """A threshold that is a cubic in ln(mass)."""

    log_range: Interval
    coefficients: Array

    def __call__(self, mass: Array) -> Array:
        return _compute_basis(mass, self.log_range) @ self.coefficients


def fit_threshold(scores: Array, mass: Array, percentile: float) -> FlatThreshold:
    """Return the `percentile` of `scores` against `mass`: quantile regression with a smoothed check loss."""
    log_range, efficiency = Interval(*np.log([mass.min(), mass.max() + 1e-9]).tolist()), 1 - percentile / 100
    basis, start = _compute_basis(mass, log_range), np.quantile(scores, 1 - efficiency)
    rotation = np.linalg.pinv(np.linalg.cholesky(basis.T @ basis / len(mass) + 1e-9 * np.eye(_DEGREE + 1))).T
    basis, centred = basis @ rotation, scores - start
    total = basis.sum(axis=0)

    def compute_loss(shift: Array) -> tuple[float, Array]:
        margins = (centred - basis @ shift) / _SMOOTHING
        near = np.flatnonzero(margins > -20)
        value = _SMOOTHING * np.logaddexp(0, margins[near]).sum() / efficiency + total @ shift
        gradient = total - special.expit(margins[near]) @ basis[near] / efficiency
        return value / len(mass), gradient / len(mass)

    shift = optimize.minimize(compute_loss, np.zeros(_DEGREE + 1), jac=True, method="L-BFGS-B").x
    return FlatThreshold(log_range, rotation @ shift + start * (np.arange(_DEGREE + 1) == 0))


def _compute_basis(mass: Array, log_range: Interval) -> Array:
    position = 2 * (np.log(mass) - log_range.centre) / (log_range.high - log_range.low)
    return np.polynomial.legendre.legvander(position.clip(-1, 1), _DEGREE)
