"""The smooth dependence of a feature's normal rank on the mass, and on other columns."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from hepad.core.types import Array

_MASS_DEGREE = 3
_MASS_LIMITS = (1e-3, 1 - 1e-4)  # quantiles; a trend is constant beyond them, so outliers have no leverage
_MAX_P_VALUE = 1e-3  # of a trend that is removed
_SCALE_FLOOR = 0.2  # of the mean absolute residual; it keeps the logarithm of a residual finite


def fit_mass_limits(mass: Array) -> Array:
    """Return the range of ln(`mass`) that a trend covers."""
    return np.log(np.quantile(mass, _MASS_LIMITS)) + np.array([0, 1e-9])


def build_design(mass: Array, limits: Array, covariate_ranks: Sequence[Array]) -> Array:
    """Return the terms of a trend as (event, term): a cubic in ln(`mass`), and a quadratic in each covariate.

    `limits` is the result of `fit_mass_limits`. The slope in a covariate may depend on the mass.
    """
    position = np.interp(np.log(mass), limits, [-1, 1])
    terms = list(np.polynomial.legendre.legvander(position, _MASS_DEGREE).T)
    for ranks in covariate_ranks:
        terms += [ranks, ranks**2, ranks * position, ranks * position**2]
    return np.array(terms).T


def fit_trend(ranks: Array, design: Array) -> Array | None:
    """Return the coefficients of `design` for the mean of `ranks` and for ln(their width), as two rows.

    Returns None if neither depends on `design` significantly.
    """
    location, location_chi2 = _fit_linear(design, ranks)
    deviations = np.abs(ranks - design @ location)
    log_scale, scale_chi2 = _fit_linear(design, np.log(deviations + _SCALE_FLOOR * deviations.mean() + 1e-12))
    p_value = special.chdtrc(2 * (design.shape[1] - 1), location_chi2 + scale_chi2)
    return np.array([location, log_scale]) if p_value < _MAX_P_VALUE else None


def remove_trend(ranks: Array, design: Array, trend: Array) -> Array:
    """Return the residuals of `ranks` from `trend`, in units of its width."""
    location, log_scale = trend @ design.T
    return (ranks - location) * np.exp(-log_scale)


def restore_trend(residuals: Array, design: Array, trend: Array) -> Array:
    """Return the inverse of `remove_trend`."""
    location, log_scale = trend @ design.T
    return location + residuals * np.exp(log_scale)


def _fit_linear(design: Array, target: Array) -> tuple[Array, float]:
    """Return the least-squares coefficients, and the chi-square that they gain over a constant."""
    coefficients = np.linalg.lstsq(design.T @ design, design.T @ target)[0]
    prediction = design @ coefficients
    return coefficients, float(len(target) * prediction.var() / (np.var(target - prediction) + 1e-12))
