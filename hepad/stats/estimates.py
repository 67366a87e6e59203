"""A value with its standard error, and the projection of the fit that gave it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hepad.core.types import Array


class Estimate(NamedTuple):
    """A value and its standard error."""

    value: float
    error: float

    def scale_by(self, factor: float) -> Estimate:
        """Return the estimate times the exact `factor`."""
        return Estimate(self.value * factor, self.error * factor)

    def add_relative_error(self, fraction: float) -> Estimate:
        """Return the estimate with `fraction` of its value added to its error in quadrature."""
        return Estimate(self.value, math.hypot(self.error, fraction * self.value))


@dataclass(frozen=True)
class Projection:
    """One axis of a fit, for the events that are near the peak on the other axes."""

    edges: Array
    observed: Array
    background: Array
    signal: Array


def compute_weighted_mean(values: Array, weights: Array) -> Estimate:
    """Return the mean of `values` under `weights`, which are negative for subtracted side bands."""
    total = max(weights.sum(), 1)
    mean = weights @ values / total
    return Estimate(float(mean), float(np.linalg.norm(weights * (values - mean)) / total))


def format_estimate(estimate: Estimate, separator: str = "±", grouping: str = ",") -> str:
    """Return `estimate` with at least two significant digits of its error, and `grouping` in thousands."""
    scale = estimate.error or 1e-3 * abs(estimate.value) or 1
    exponent = math.floor(math.log10(scale))
    if not -7 <= exponent <= 8:
        mantissas = format_estimate(estimate.scale_by(10.0**-exponent), separator, grouping)
        return f"({mantissas})e{exponent}"
    return f" {separator} ".join(f"{number:{grouping}.{max(1 - exponent, 0)}f}" for number in estimate)
