"""A binned fit of a peak on a background whose logarithm is linear in its parameters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from hepad.core.types import Array

_BACKGROUND_PRIOR = 5.0  # keeps empty bins and repeated terms finite
_DEGREES_OF_FREEDOM = 3  # radiation gives every jet quantity heavy tails
_FIXED_PRIOR = 1e-3
_DERIVATIVE_STEP = 1e-4


@dataclass(frozen=True)
class PeakFit:
    values: Array  # the number of events in the peak, then its shape's parameters
    errors: Array
    signal: Array
    background: Array
    cost: float  # -ln L, up to a constant of the counts


def compute_peak_fractions(edges: Array, position: float, width: float, skew: float = 1.0) -> Array:
    """Return the fraction of a Student's t at `position` in each bin of `edges`.

    Its upper side has the scale `width`, and its lower side `skew` times that.
    """
    sides = np.where(edges < position, skew, 1.0)
    return (
        np.diff(sides * (special.stdtr(_DEGREES_OF_FREEDOM, (edges - position) / (width * sides)) - 0.5))
        * 2
        / (1 + skew)
    )


def fit_peak(
    counts: Array,
    template: Array,
    design: Array,
    shape: Callable[[Array], Array],
    priors: Array,
    bending: int = 0,
) -> PeakFit:
    """Fit counts ~ Poisson(template * exp(design @ b) + n * shape(a)), and return the result.

    `priors` are Gaussian widths on a, and `bending` counts the columns of `design` that are fitted last.
    The errors come from Fisher's information, so they include all that the background can absorb.
    """
    size, unit = len(priors) + 1, np.sqrt(counts.sum() + 1)
    precision = np.r_[0, priors**-2.0, np.full(design.shape[1], _BACKGROUND_PRIOR**-2)]

    def compute_components(parameters: Array) -> tuple[Array, Array]:
        return parameters[0] * unit * shape(parameters[1:size]), template * np.exp(
            (design @ parameters[size:]).clip(max=40)
        )

    def compute_jacobian(parameters: Array) -> tuple[Array, Array, Array]:
        """Return the mean, its derivatives by the signal's parameters, and the background."""
        signal, background = compute_components(parameters)
        derivatives = [
            (shape(parameters[1:size] + step) * parameters[0] * unit - signal) / _DERIVATIVE_STEP
            for step in _DERIVATIVE_STEP * np.eye(size - 1)
        ]
        columns = np.column_stack([unit * shape(parameters[1:size]), *derivatives])
        return np.maximum(signal + background, 1e-9), columns, background

    def compute_cost(parameters: Array) -> tuple[float, Array]:
        mean, columns, background = compute_jacobian(parameters)
        value = np.sum(mean - special.xlogy(counts, mean)) + precision @ parameters**2 / 2
        slope = 1 - counts / mean
        return value, np.r_[slope @ columns, (slope * background) @ design] + precision * parameters

    def compute_information(parameters: Array) -> Array:
        mean, columns, background = compute_jacobian(parameters)
        scaled = np.hstack([columns / np.sqrt(mean)[:, None], design * (background / np.sqrt(mean))[:, None]])
        return scaled.T @ scaled + np.diag(precision)  # NumPy computes only half of a symmetric product

    def minimise_cost(start: Array) -> optimize.OptimizeResult:
        options = {"maxiter": 80, "gtol": 0.02}
        return optimize.minimize(
            compute_cost, start, jac=True, hess=compute_information, method="trust-exact", options=options
        )

    # The last `bending` terms are fixed at first: they could take a large peak before the signal has grown.
    fixed = slice(len(precision) - bending, None)
    precision[fixed] = _FIXED_PRIOR**-2
    first_fit = minimise_cost(np.eye(len(precision))[0])
    precision[fixed] = _BACKGROUND_PRIOR**-2
    best = minimise_cost(first_fit.x)
    scale = np.r_[unit, np.ones(size - 1)]
    errors = np.sqrt(np.linalg.pinv(compute_information(best.x), hermitian=True).diagonal()[:size])
    return PeakFit(best.x[:size] * scale, errors * scale, *compute_components(best.x), float(best.fun))
