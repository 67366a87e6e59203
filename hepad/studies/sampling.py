"""Distributions that several studies draw from."""

import numpy as np

from hepad.core.types import Array


def compute_ua2_density(mass: Array, scale: float, a: float, b: float, c: float) -> Array:
    """Return UA2's function, x^-a exp(-b x - c x^2), at x = `mass` / `scale`.

    No order of the dijet function equals it, so a fit to it shows that function's bias.
    """
    return (mass / scale) ** -a * np.exp(-b * mass / scale - c * (mass / scale) ** 2)


def draw_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    """Return a number between `low` and `high` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
