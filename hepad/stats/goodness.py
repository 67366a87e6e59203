"""How well a background model describes the counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from hepad.core.types import Array
from hepad.stats.fitting.solver import Solution

_MIN_EXPECTED = 0.1  # events, for an empty bin to count as a degree of freedom


@dataclass(frozen=True)
class GoodnessOfFit:
    chi2: float
    degrees_of_freedom: float  # a smooth correction takes a fraction of one for each of its waves

    @property
    def p(self) -> float:
        """The probability of so large a chi-square; 1 without a degree of freedom."""
        return (
            float(special.chdtrc(self.degrees_of_freedom, self.chi2)) if self.degrees_of_freedom >= 1 else 1.0
        )

    @property
    def z(self) -> float:
        """The one-sided significance of `p`, limited to the range from 0 to 40."""
        return float(np.clip(-special.ndtri(self.p), 0, 40))

    def summarise_fit(self) -> dict[str, Any]:
        """Return the three figures, for a JSON file."""
        return {"chi2": self.chi2, "degrees_of_freedom": self.degrees_of_freedom, "p": self.p}

    def __str__(self) -> str:
        degrees = f"{self.degrees_of_freedom:.0f} degrees of freedom"
        return f"chi-square {self.chi2:.1f} for {degrees}, p = {self.p:.2g}"


def compute_pulls(observed: Array, expected: Array, variance: Array | None = None) -> Array:
    """Return each bin's signed significance of `observed` over `expected`, from the mid-p Poisson tail.

    With `variance`, the result is scaled from the Poisson variance to that one.
    """
    mean = np.maximum(expected, 1e-12)
    above = (special.gammainc(observed + 1e-300, mean) + special.gammainc(observed + 1, mean)) / 2
    below = (special.gammaincc(observed + 1e-300, mean) + special.gammaincc(observed + 1, mean)) / 2
    exact = np.where(above < below, -special.ndtri(above), special.ndtri(below))
    deviance = 2 * (special.xlogy(observed, observed / mean) - observed + mean)
    z = np.where(np.isfinite(exact), exact, np.sign(observed - mean) * np.sqrt(np.abs(deviance)))
    return z if variance is None else z * np.sqrt(mean / np.maximum(variance, 1e-12))


def measure_goodness(
    solution: Solution, counts: Array, further_variance: Array | float = 0.0
) -> GoodnessOfFit:
    """Return the chi-square of the fit `solution` to `counts`, whose bins may have a `further_variance`."""
    weights = solution.problem.weights
    is_tested = (weights > 0) & ((solution.mean > _MIN_EXPECTED) | (counts > 0))
    if len(solution.problem.trials):
        is_tested &= solution.variance > 1e-9
    variance = solution.variance / np.maximum(weights, 1e-100) ** 2 + further_variance
    pulls = compute_pulls(counts[is_tested], solution.mean[is_tested], variance[is_tested])
    return GoodnessOfFit(float(pulls @ pulls), float(np.sum(1 - solution.compute_leverage()[is_tested])))
